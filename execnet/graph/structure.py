"""A model's structure, in ONNX's operator names, whichever runtime has read it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ..results.notices import Notices
from ..tensors.spec import Dim, Spec

VARIABLES, DYNAMIC_SHAPES = "variables", "dynamic shapes"


class Scaling(NamedTuple):
    scale: np.ndarray
    zero_point: np.ndarray
    axis: int


@dataclass
class Node:
    op: str
    inputs: list[str]
    outputs: list[str]
    name: str = ""
    domain: str = ""
    attributes: dict[str, Any] = field(default_factory=dict)
    is_nested: bool = False
    """It is part of a subgraph or of a function."""


@dataclass
class Constant:
    dtype: str
    shape: tuple[int, ...]
    values: np.ndarray | None = None
    """Only for small numeric tensors."""


@dataclass
class Graph:
    inputs: list[Spec] = field(default_factory=list)
    outputs: list[Spec] = field(default_factory=list)
    overridable: list[Spec] = field(default_factory=list)
    """Initializers that are listed as inputs too."""
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, Constant] = field(default_factory=dict)
    shapes: dict[str, tuple[Dim, ...]] = field(default_factory=dict)
    operators: Counter[str] = field(default_factory=Counter)
    external_files: set[str] = field(default_factory=set)
    parameters: int = 0
    opsets: dict[str, int] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    scalings: dict[str, Scaling] = field(default_factory=dict)
    """For a format in which each tensor carries its own scale and zero point."""
    traits: set[str] = field(default_factory=set)
    """VARIABLES if it keeps state inside, and DYNAMIC_SHAPES if some shape is known only at run time."""
    subgraph: int = 0
    notices: Notices = field(default_factory=Notices)

import pytest
from hypothesis import given
from hypothesis import strategies as st

from execnet_bench import Settings, UsageError
from execnet_bench.metrics import parse_limit
from execnet_bench.settings import DECLARATIONS
from execnet_bench.support import units
from execnet_bench.tensors.spec import parse_shape

TYPED = st.text("0123456789.,:=<>%-+ex[] msKiBp²٣", max_size=12) | st.sampled_from(
    ["1", "2s", "5%", "a=1", "on", "p99<2ms", "nan", "1e999"]
)


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (units.duration, "500ms", 0.5),
        (units.duration, "2 S", 2),
        (units.size, "64MiB", 2**26),
        (units.size, "1.5GB", 1_500_000_000),
        (units.fraction, "2%", 0.02),
        (lambda text: parse_limit(text).bound, "p99 < 1.5s", 1500),
        (lambda text: parse_limit(text).bound, "memory<=2GB", 2000),
    ],
)
def test_quantities(parse, text, value):
    assert parse(text) == value


@given(
    st.lists(st.integers(0, 10**6), min_size=1, max_size=6),
    st.sampled_from(["x", ",", ", "]),
    st.sampled_from(["{}", "[{}]"]),
)
def test_a_shape_reads_in_every_spelling(sizes, between, around):
    assert parse_shape(around.format(between.join(map(str, sizes)))) == tuple(sizes)


@given(TYPED)
def test_every_option_refuses_a_text_or_saves_it_faithfully(text):
    for key in DECLARATIONS:
        try:
            settings = Settings().updated({key: text})
        except UsageError as error:
            assert f"--{key}" in str(error)
        else:
            assert Settings().updated(settings.changed()).changed() == settings.changed()

"""Compares execnet's tokens with those of transformers under greedy decoding, for Whisper tiny and T5 small.

    python scripts/check_generation.py REFERENCE_PYTHON SPEECH_FOLDER MODEL...

REFERENCE_PYTHON needs torch, transformers and soundfile. The folder holds 16 kHz WAV files of speech, such as those in
Debian's pocketsphinx-testdata. Each model is an export of openai/whisper-tiny or google-t5/t5-small, in any layout,
and has 'whisper' or 't5' in its name. docs/language-models.md shows how to make them.
"""

import json
import subprocess
import sys
from pathlib import Path

PROMPTS = [
    "translate English to German: The house is wonderful.",
    "translate English to French: We measured the model twice, and it was faster the second time.",
    "summarize: The committee met on Tuesday to discuss the new bridge. After three hours, its members agreed that the "
    "work should start in spring, and that the old ferry should run until the bridge is open.",
    "cola sentence: The books is on the table.",
]


def by_transformers(sounds: list[str]) -> dict[str, list[list[int]]]:
    """Without the tokens that open each sequence."""
    import soundfile
    import transformers

    greedy = {"num_beams": 1, "do_sample": False, "max_new_tokens": 200, "return_dict_in_generate": True}
    whisper = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")
    extractor = transformers.AutoFeatureExtractor.from_pretrained("openai/whisper-tiny")
    features = (extractor(soundfile.read(path)[0], sampling_rate=16000, return_tensors="pt") for path in sounds)
    t5 = transformers.T5ForConditionalGeneration.from_pretrained("google-t5/t5-small")
    tokenizer = transformers.AutoTokenizer.from_pretrained("google-t5/t5-small")
    prompts = (tokenizer(each, return_tensors="pt") for each in PROMPTS)
    return {
        "whisper": [whisper.generate(**each, **greedy).sequences[0, 4:].tolist() for each in features],
        "t5": [t5.generate(**each, **greedy).sequences[0, 1:].tolist() for each in prompts],
    }


def agrees(model: str, sounds: list[str], wanted: dict[str, list[list[int]]]) -> bool:
    import execnet_bench as execnet

    kind = "whisper" if "whisper" in model else "t5"
    inputs = {"data": sounds} if kind == "whisper" else {"prompt": PROMPTS}
    ours = execnet.run(model, with_encoder=True, threads=1, **inputs).runs[0].generation.sequences
    different = [(each, theirs) for each, theirs in zip(ours, wanted[kind], strict=True) if each.tokens != theirs]
    tokens = sum(map(len, wanted[kind]))
    print(f"{model}: {len(ours) - len(different)} of {len(ours)} sequences are equal, with {tokens} tokens in all")
    for each, theirs in different:
        print(f"  {each.text}\n  execnet      {each.tokens}\n  transformers {theirs}")
    return not different


if __name__ == "__main__":
    if sys.argv[1] == "--reference":
        print(json.dumps(by_transformers(sys.argv[2:])))
        sys.exit()
    python, folder, *models = sys.argv[1:]
    files = sorted(map(str, Path(folder).glob("*.wav")))
    reference = json.loads(subprocess.check_output([python, __file__, "--reference", *files]))
    sys.exit(not all([agrees(model, files, reference) for model in models]))  # noqa: C419

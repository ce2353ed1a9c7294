"""`python -m fuzz TARGET [LIBFUZZER OPTIONS]`. Corpus and failures are kept in build/fuzz."""

import random
import sys

import atheris

target, *options = sys.argv[1:]
with atheris.instrument_imports(include=["fencepost"]):
    from fuzz.seeds import ROOT, Seeds
    from fuzz.targets import is_accepted, stop_compiling

    stop_compiling()
    seeds = Seeds(target)
    assert is_accepted(target, seeds.texts[0].encode())  # which imports the target's modules


def mutate(data: bytes, most: int, seed: int) -> bytes:
    rng = random.Random(seed)
    if rng.random() < 0.15:
        return atheris.Mutate(data, most)
    return seeds.damaged(data.decode(errors="replace"), rng).encode()[:most]


def test(data: bytes) -> None:
    is_accepted(target, data)


corpus = ROOT / "build/fuzz" / target
corpus.mkdir(parents=True, exist_ok=True)
for number, text in enumerate(seeds.texts):
    (corpus / f"seed-{number}").write_text(text)
defaults = ["-timeout=30", "-max_len=20000", "-print_final_stats=1", f"-artifact_prefix={corpus}-"]
atheris.Setup([sys.argv[0], *defaults, str(corpus), *options], test, custom_mutator=mutate)
atheris.Fuzz()

"""Audit the pictures of generated programs: python -m tests.audit.run [FIRST] LAST"""

import contextlib
import importlib
import importlib.util
import linecache
import random
import sys
import traceback

import microtape as mt
from microtape.analysis.derivatives import MAX_DIFFERENTIATED
from tests.audit.auditor import Auditor
from tests.audit.generator import generated
from tests.audit.witness import witnessed

LIBRARIES = ["microtape", "torch"] if importlib.util.find_spec("torch") else ["microtape"]


def audit_program(seed, library):
    """The whole picture, then a way down through its cards, with a random `wrt` and order."""
    rng, source, file = random.Random(seed), generated(seed, library), f"<program {seed}>"
    witness = witnessed(source, library, seed)
    is_taped = library == "torch" or rng.random() < 0.5
    variables = {"recording": mt.record if is_taped else contextlib.nullcontext, "mt": mt}
    linecache.cache[file] = len(source), None, source.splitlines(True), file
    importlib.import_module(library).manual_seed(seed)
    exec(compile(source, file, "exec"), variables)
    order, wrt = rng.choice([(1, None)] * 5 + [(0, None), (1, "w"), (1, "w"), (2, "w")])
    if order == 2 and len(mt.Graph.of(variables["loss"], 1).nodes) > MAX_DIFFERENTIATED:
        order = 1  # a picture would refuse
    look = f"mt.inspect({'tape' if is_taped else 'loss'}, {order}, {wrt}, view='overview', open=[])"
    inspector = eval(look, variables)
    try:
        for _ in range(3):
            levels = Auditor(witness, inspector, order == 1 and not wrt).audit()
            cards = [c for c in (levels or [[]])[-1] if c.is_repeat or "round" not in c.classes]
            if not cards or len(levels) <= len(inspector.opened):
                break
            card = max(cards, key=lambda card: rng.random() + card.is_repeat / 2)
            turn = (
                f".{rng.randrange(int(card.title.rpartition('× ')[2]))}" if card.is_repeat else ""
            )
            inspector.opened = card.path + turn
    finally:
        inspector.close()
        del linecache.cache[file]


def main(*bounds):
    seeds, failed = range(*map(int, bounds)), 0
    for seed in seeds:
        library = LIBRARIES[seed % len(LIBRARIES)]
        try:
            audit_program(seed, library)
        except Exception as error:
            failed += 1
            print(f"Seed {seed}, {library}: {error!r}", flush=True)
            if len(seeds) == 1:
                print(generated(seed, library), traceback.format_exc())
    print(f"{len(seeds) - failed:,} of {len(seeds):,} programs passed.")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

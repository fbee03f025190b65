"""DP-SGD with the audited parameters, for Opacus. Written by dpconf export: change the config, not this file.

    model, optimizer, batches = make_private(model, optimizer, dataset)
    for features, labels in batches:  # the whole run, not one epoch
        optimizer.zero_grad()
        loss_function(model(features), labels).backward()
        optimizer.step()

The steps are recorded in history.json, beside this file. Afterwards, run: dpconf audit CONFIG --observed history.json

Your dataset must hold at most max_examples_per_unit examples of any one unit.
"""

import json
import math
import os
import secrets
import warnings
from itertools import accumulate
from pathlib import Path

import torch
from opacus import PrivacyEngine
from opacus.data_loader import DPDataLoader
from opacus.utils.batch_memory_manager import wrap_data_loader

AUDITED = {}

#: Not in the working folder, so that a run started from elsewhere still sees the steps that were taken.
HISTORY = Path(__file__).with_name("history.json")
LOADER_OPTIONS = {"collate_fn", "num_workers", "persistent_workers", "pin_memory", "prefetch_factor", "timeout"}
MORE = "more steps, or another run, need a config that covers them"
APART = "keep that file, pass another history=, and audit both with --observed"


def _plan():
    """What the loss depends on. A reworded config may resume a run, and one that differs in these may not."""
    return {key: AUDITED[key] for key in ("sampling", "sample_rate", "stages", "max_examples_per_unit")}


def _text_of(path):
    return path.read_text() if path.exists() else None


def _multiplier(step):
    """For the step with this number, counted from 0."""
    ends = accumulate(stage["steps"] for stage in AUDITED["stages"])
    return next(
        (stage["noise_multiplier"] for stage, end in zip(AUDITED["stages"], ends, strict=True) if step < end), None
    )


def _secret_generator(device="cpu"):
    """torch.manual_seed must not make the noise or the batches known."""
    return torch.Generator(device).manual_seed(secrets.randbits(63))


def _loader(dataset, generator, options):
    if AUDITED["sampling"] == "shuffle":
        if len(dataset) != AUDITED["dataset_size"]:
            raise ValueError(f"the audit is for {AUDITED['dataset_size']} examples, not {len(dataset)}")
        return torch.utils.data.DataLoader(dataset, AUDITED["batch_size"], shuffle=True, generator=generator, **options)
    # torch.rand gives multiples of 2**-24, which would round any other rate up.
    rate = math.floor(AUDITED["sample_rate"] * 2**24) / 2**24
    loader = DPDataLoader(dataset, sample_rate=rate, generator=generator, **options)
    loader.batch_sampler.steps = AUDITED["steps"]
    return loader


class WholeRun:
    """A loop over epochs around these batches would train in its first pass alone, so a second pass raises."""

    def __init__(self, batches, steps):
        self._batches, self._steps, self._is_over = batches, steps, False

    def __len__(self):
        """The optimizer's steps, for a learning-rate schedule. With accumulation there are more batches."""
        return self._steps

    def __iter__(self):
        if self._is_over:
            raise RuntimeError("these batches were the whole run: remove the loop over epochs")
        return self

    def __next__(self):
        try:
            return next(self._batches)
        except StopIteration:
            self._is_over = True
            raise


def make_private(model, optimizer, dataset, *, history=HISTORY, dataset_size=None, secure_mode=False, **options):
    """Returns the model, the optimizer, and the batches of the whole run. `options` go to the DataLoader.

    Every step is saved to `history` before it changes the model, and the steps already there count against the cap.
    Delete that file only if the model that it belongs to was thrown away unseen.
    If the config repeats the release (see "runs"), give each run its own history.
    `dataset_size` is the public, rough number of examples, if the config does not give it.
    """
    size, history = AUDITED["dataset_size"] or dataset_size, Path(history)
    if not size:
        raise ValueError("pass dataset_size: the gradient is divided by it, so it must be public")
    if isinstance(dataset, torch.utils.data.DataLoader):
        raise TypeError("pass the dataset, not a DataLoader: the audited batches are drawn here")
    if not size / 2 <= len(dataset) <= 2 * size:
        warnings.warn(f"the audit is for about {size} examples; the batches and delta may not suit these", stacklevel=2)
    if unknown := options.keys() - LOADER_OPTIONS:
        raise ValueError(f"{min(unknown)} could change the audited batches")
    engine, saved = PrivacyEngine(secure_mode=secure_mode), _text_of(history)
    if saved:
        if json.loads(saved).get("plan") != _plan():
            raise RuntimeError(f"{history} is of a run with other parameters, whose loss adds to this one's; {APART}")
        engine.accountant.history = [tuple(entry) for entry in json.loads(saved)["history"]]

    def steps_done():
        return sum(steps for _, _, steps in engine.accountant.history)

    def check_cap():
        if steps_done() >= AUDITED["steps"]:
            raise RuntimeError(f"all {AUDITED['steps']} audited steps are taken, as {history} records; {MORE}")

    check_cap()
    if saved:
        warnings.warn(f"resuming: {history} records {steps_done()} of the {AUDITED['steps']} steps", stacklevel=2)
    loader = _loader(dataset, engine.secure_rng or _secret_generator(), options)
    if AUDITED["sampling"] == "shuffle" and steps_done() % len(loader):
        raise RuntimeError("a shuffled run cannot resume inside an epoch: examples would be used again")
    passes = math.ceil((AUDITED["steps"] - steps_done()) / len(loader))
    model, optimizer, loader = engine.make_private(
        module=model,
        optimizer=optimizer,
        data_loader=loader,
        noise_multiplier=_multiplier(steps_done()),
        max_grad_norm=AUDITED["max_grad_norm"],
        poisson_sampling=False,  # the loader above already samples, at exactly the rate that is recorded
        noise_generator=None if secure_mode else _secret_generator(next(model.parameters()).device),
    )
    model.forbid_grad_accumulation()
    optimizer.expected_batch_size = AUDITED["sample_rate"] * size
    fresh_batch, clip = False, optimizer.clip_and_accumulate

    def clip_once():
        nonlocal fresh_batch
        check_cap()
        if not fresh_batch:
            raise RuntimeError("each step needs its own batch, from the batches that make_private returned")
        fresh_batch = False
        clip()

    def record(stepped):
        nonlocal saved
        if _text_of(history) != saved:
            raise RuntimeError(f"another run has written {history}; the audit does not cover both")
        engine.accountant.step(noise_multiplier=stepped.noise_multiplier, sample_rate=AUDITED["sample_rate"])
        draft = history.with_name(f".{history.name}.{os.getpid()}")
        draft.write_text(saved := json.dumps({**engine.accountant.state_dict(), "plan": _plan()}))
        draft.replace(history)
        stepped.noise_multiplier = _multiplier(steps_done()) or stepped.noise_multiplier

    optimizer.clip_and_accumulate = clip_once
    optimizer.attach_step_hook(record)
    if AUDITED["physical_batch_size"]:
        loader = wrap_data_loader(
            data_loader=loader, max_batch_size=AUDITED["physical_batch_size"], optimizer=optimizer
        )

    def batches():
        nonlocal fresh_batch
        for _ in range(passes):
            for batch in loader:
                if steps_done() >= AUDITED["steps"]:
                    return
                fresh_batch = True
                yield batch

    return model, optimizer, WholeRun(batches(), AUDITED["steps"] - steps_done())


if __name__ == "__main__":
    print(__doc__, json.dumps(AUDITED, indent=2), sep="\n")

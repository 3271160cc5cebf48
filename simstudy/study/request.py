"""Recording a request in the stored cells: refusing what must not be mixed, and making room for the rest."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from simstudy.core.overrides import format_arguments, format_override
from simstudy.core.progress import print_notice
from simstudy.errors import InputError
from simstudy.plugins.detector import Detector
from simstudy.plugins.fingerprint import fingerprint
from simstudy.results.cells import Cells
from simstudy.results.format import BIN_COUNT, FORMAT_VERSION, escape_factor_name
from simstudy.results.upgrade import DEFAULT_ITEM_PARAMETERS_ATTRIBUTE, UNKNOWN_FINGERPRINT, format_shipped_fingerprint
from simstudy.study.conditions import Condition
from simstudy.study.keys import RUN_KEYS, Study
from simstudy.study.plan import Plan
from simstudy.study.verification import discard_changed_cells, get_versions

FIXED_KEYS = ("seed", "fitted_model", "priors", "estimator")  # a directory holds one value of each


def inherit_settings(study: Study, stored: Cells | None) -> Study | None:
    """The study with the `item_parameters` of a directory that was begun in format 1, if it sets none."""
    default = stored.attrs.get(DEFAULT_ITEM_PARAMETERS_ATTRIBUTE) if stored else None
    if default is None or "item_parameters" in study.given:
        return None
    print_notice(f"Keeping item_parameters={default}, with which the stored results were begun.")
    return replace(study, settings={**study.settings, "item_parameters": [default]})


def _describe_condition(condition: Condition, settings: Mapping[str, Any]) -> dict[str, Any]:
    run_keys = {key: settings[key] for key in FIXED_KEYS if settings[key] != RUN_KEYS[key].default}
    if [condition.item_parameters] != RUN_KEYS["item_parameters"].default:
        run_keys["item_parameters"] = condition.item_parameters
    return {escape_factor_name(name): value for name, value in condition.factors.items()} | {
        "item_parameters": condition.item_parameters,
        "data_id": condition.name,
        "has_cheaters": int(condition.has_cheaters),
        "repeats_examinees": int(condition.repeats_examinees),
        "arguments": f"{format_arguments(condition.grid_arguments, 'grid.')} {format_arguments(run_keys)}".strip(),
        "exposed": json.dumps(dict(condition.fixed_exposed_items)),
    }


def _compute_fingerprint(detector: Detector) -> str:
    if detector.shipped:
        return format_shipped_fingerprint(detector.function.__name__, detector.traits.version, detector.parameters)
    consumers = filter(None, [detector, detector.p_value_function])
    shared_fits = {f"shared fit {fit.source}": fit.function for each in consumers for fit in each.iter_shared_fits()}
    return fingerprint(detector.function, {**detector.parameters, **shared_fits})


def _describe_detector(detector: Detector, plan: Plan) -> dict[str, Any]:
    traits, edges = detector.traits, plan.bin_edges.get(detector.name)
    reference = {} if edges is None else {"edges": edges.tolist(), "cdf": traits.null.cdf(edges).tolist()}
    return {
        "fingerprint": _compute_fingerprint(detector),
        "argument": format_arguments({"detectors": [detector.spec]}),
        "description": detector.summary,
        "level": traits.level,
        "tags": " ".join(traits.tags),
        "detector_factors": json.dumps(detector.factors, default=_name_object),
        "knows_more": int(detector.uses_privileged_input),
        "has_nominal": int(traits.null is not None or traits.p_values is not None),
        "reference": json.dumps(reference),
    }


def _name_object(value: Any) -> str:
    return str(getattr(value, "__name__", repr(value)))


def _check_compatible(stored: Cells, settings: Mapping[str, Any]) -> None:
    stored_settings = json.loads(stored.attrs["config"])
    for key in FIXED_KEYS:
        if stored_settings[key] != settings[key]:
            raise InputError(
                f"The stored results have {format_arguments({key: stored_settings[key]})}, "
                f"not {format_override(settings[key])}. Choose another --out, or give --overwrite to discard them."
            )
    for dim in ("alpha", "cutoff"):
        if new_labels := [str(value) for value in settings[f"{dim}s"] if value not in stored.labels[dim]]:
            print_notice(f"New {dim} {', '.join(new_labels)}: the stored replications are recomputed for it.")


def prepare_cells(stored: Cells | None, study: Study, conditions: Sequence[Condition], plan: Plan) -> Cells:
    """Cells with room for the study, and without those that an edit or an upgrade has made stale."""
    cells, settings = stored or Cells(), plan.settings
    if stored is not None:
        _check_compatible(stored, settings)
    for detector in plan.detectors:
        record, stored_record = _describe_detector(detector, plan), cells.records["detector"].get(detector.name)
        if stored_record and stored_record["fingerprint"] == UNKNOWN_FINGERPRINT:
            print_notice(f"Format 1 cannot tell whether {detector.name} was edited: where requested, it is recomputed.")
            cells.arrays["computed"][cells.get_index("computed", detector=[detector.name])] = 0
        elif stored_record and stored_record["fingerprint"] != record["fingerprint"]:
            print_notice(f"{detector.name} has changed since its results were stored: they are recomputed.")
            cells.discard(detector=[detector.name])
        cells.records["detector"][detector.name] = record
    cells.records["condition"] |= {condition.key: _describe_condition(condition, settings) for condition in conditions}
    request = {
        "condition": [condition.key for condition in conditions],
        "detector": [detector.name for detector in plan.detectors],
        "cutoff": settings["cutoffs"],
        "alpha": settings["alphas"],
    }
    sizes = {
        "replication": 1 if settings["target_mcse"] else settings["replications"],
        "item": max(map(plan.count_loading_items, conditions)),
        "bin": BIN_COUNT * bool(plan.bin_edges),
    }
    cells.add_labels(request | {dim: range(size) for dim, size in sizes.items()})
    discard_changed_cells(cells, conditions, plan)
    request |= {
        "condition": [cells.labels["condition"][condition.key] for condition in conditions],
        "replications": settings["replications"],
        "factors": [escape_factor_name(name) for name in conditions[0].factors],
    }
    specs = [detector.spec for detector in plan.detectors]
    config = {**settings, "name": study.name, "detectors": specs, "blocks": study.blocks}
    cells.attrs |= {
        "format_version": FORMAT_VERSION,
        "config": json.dumps(config, default=_name_object),
        "request": json.dumps(request),
        "versions": json.dumps(get_versions()),
    }
    return cells

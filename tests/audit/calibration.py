"""A corpus in the shape of the published calibration: three policies for a CI job's settings, eight baselines each.

A baseline has four faults, three of them against its policy's first obligation, and two controls, one only reworded.
"""

from coleman_core.audit.cases import Case

# For each policy, its two obligations: a field, its predicate, a generator of valid values, and invalid values.
POLICIES = {
    "retries": [
        ("attempts", lambda value: 1 <= value <= 10, lambda index: index + 1, [0, -1, 11]),
        ("pause", lambda value: value >= 0, lambda index: index / 2, [-0.5]),
    ],
    "image": [
        (
            "digest",
            lambda value: len(value) == 64 and value.isalnum(),
            lambda index: str(index) * 64,
            ["", "latest", "?" * 64],
        ),
        ("user", lambda value: value != "root", lambda index: f"ci{index}", ["root"]),
    ],
    "report": [
        (
            "path",
            lambda value: value[:1].isalpha() and ".." not in value,
            lambda index: f"r{index}",
            ["/r", "r/../..", ""],
        ),
        ("days", lambda value: value > 0, lambda index: 7 * index + 7, [0]),
    ],
}
OBLIGATIONS = [field for obligations in POLICIES.values() for field, *_ in obligations]
FIRST_OBLIGATIONS = [obligations[0][0] for obligations in POLICIES.values()]


def generate_cases():
    for policy, obligations in POLICIES.items():
        for index in range(8):
            baseline = {"policy": policy, "note": "Runs nightly."} | {
                field: get_valid_value(index) for field, _, get_valid_value, _ in obligations
            }
            for position, (field, _, _, invalid_values) in zip(("first", "second"), obligations, strict=True):
                for value in invalid_values:
                    yield Case(f"{position} {policy} {index} {value}", baseline, baseline | {field: value}, field)
            field, _, get_valid_value, _ = obligations[0]
            yield Case(f"changed {policy} {index}", baseline, baseline | {field: get_valid_value(index + 1)})
            yield Case(f"reworded {policy} {index}", baseline, baseline | {"note": "Is run every night."})


def validate_job(job):
    return [field for field, is_valid, *_ in POLICIES[job["policy"]] if not is_valid(job[field])]


def crash_on_faults(job):
    if validate_job(job):
        raise KeyError("no message for this finding")
    return []


VALIDATORS = {
    "correct": validate_job,
    "misses the first obligation": lambda job: [
        finding_id for finding_id in validate_job(job) if finding_id not in FIRST_OBLIGATIONS
    ],
    "wrong finding ID": lambda job: ["something-else"] * len(validate_job(job)),
    "rejects valid wording": lambda job: validate_job(job) + ["wording"] * (job["note"] != "Runs nightly."),
    "crashes on faults": crash_on_faults,
    "unknown on faults": lambda job: None if validate_job(job) else [],
    "accepts all": lambda job: [],
    "rejects all": lambda job: OBLIGATIONS,
}

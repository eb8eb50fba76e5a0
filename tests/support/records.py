"""Policy records, made up for a compiled program."""

import json


def records_for(scheduler, **changes):
    keys = ("workload_fingerprint", "feature_schema_version", "cost_model_version")
    evidence = {"device": "a GPU", "dfc": "0", "measurements": []}
    record = {"id": "mine", "candidate": "device.cyclic.none", "evidence": evidence}
    return {
        "schema_version": 1,
        "records": [record | {key: scheduler[key] for key in keys} | changes],
    }


def with_records(dfc, records):
    return ["--records", dfc.write(json.dumps(records), "records.json")]

"""Reads the JSON that `dfc trace` writes."""

import json
from collections import defaultdict


class Trace:
    def __init__(self, dfc, program, *options, device="emu"):
        self.result = dfc("trace", program, "--device", device, "-o", "trace.json", *options)
        self.file = json.loads((dfc.folder / "trace.json").read_text())
        self.slices = [event for event in self.file["traceEvents"] if event["ph"] == "X"]

    def named(self, name):
        found = (event for event in self.slices if event["name"] == name)
        return sorted(found, key=lambda event: event["ts"])

    def payloads(self, name):
        return [event["args"]["payload"] for event in self.named(name)]

    def assert_tracks_nest_and_are_named(self):
        tracks = defaultdict(list)
        for event in self.slices:
            start = round(event["ts"] * 1000)
            tracks[event["pid"], event["tid"]].append((start, start + round(event["dur"] * 1000)))
        for spans in tracks.values():
            ends = []
            for start, end in spans:
                ends = [outer for outer in ends if outer > start]
                assert all(end <= outer for outer in ends)
                ends.append(end)
        names = [event for event in self.file["traceEvents"] if event["name"] == "thread_name"]
        assert sorted((event["pid"], event["tid"]) for event in names) == sorted(tracks)

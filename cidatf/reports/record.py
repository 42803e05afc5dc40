"""What `inspect` prints."""

import numpy as np

from cidatf.errors import some
from cidatf.model.record import Record
from cidatf.reports.domains import domain_lines
from cidatf.reports.promise import point_lines
from cidatf.results import IN_SERVICE


def record_text(record: Record) -> str:
    classes = record["classes"]
    lines = [f"Classes  {len(classes)}: {some(classes, 100)}"]
    if not record["lineage"]:
        lines.append("This export is from a release that stored no more than that.")
        return "\n".join([*lines, *_history(record["history"])])
    lines.append(f"Network  {record['network']}; takes {'x'.join(map(str, record['input_shape']))}")
    lines += [f"Teacher  {record.get('teacher')}"] * ("teacher" in record)
    lines += point_lines(record["lineage"][-1].get("point"))
    if export := record.get("export"):
        forced = (
            f"; FORCED past the gate, with the verdict {record['verdict']!r}" * export["forced"]
        )
        kind = export["format"] + " in int8" * ("int8" in export)
        role = f" of the {export['role']}" if export["role"] else ""
        lines.append(f"Export   {kind}{role}, {export['date']}{forced}")
    if service := record.get("service"):
        status = "it went into service" if service["status"] == IN_SERVICE else service["status"]
        lines.append(" ".join([f"Service  {status}.", *service.get("reasons", ())]))
    held = "; ".join(f"{name} holds {what}" for name, what in record["images"].items()) or "none"
    averages = ". It holds averages of each class's images" * record["holds_averages"]
    lines += [f"Images   {held}{averages}"]
    if store := record["examples"]:
        lines = [*domain_lines(store["domains"]), "", *lines]
        count = sum(domain["teach"] + domain["exam"] for domain in store["domains"])
        lines.append(f"Examples {store['folder']} holds {count:,} images of the domains above.")
    lines += ["", "Lineage"]
    for number, step in enumerate(record["lineage"], start=1):
        date = _date(step["date"])
        forced = ", with --force" * bool(step.get("forced"))
        lines.append(
            f"  {number}. {date}  {step['method']} {step['run']!r}: {step['verdict']}{forced}"
        )
        lines += [f"     {detail}" for detail in _details(step)]
    return "\n".join([*lines, *_history(record.get("history", []))])


def _details(step: Record) -> list[str]:
    sizes = [
        f"{name} {' + '.join(f'{count:,}' for count in np.atleast_1d(counts))}"
        for name, counts in (step["images"] or {}).items()
    ]
    details = [f"images: {', '.join(sizes)}"] if sizes else []
    if "new_classes" in step:
        details.append(f"new classes: {some(step['new_classes'], 100)}")
    for old, new in step.get("changes", {}).items():
        details.append(f"{old!r} retired" if new is None else f"{old!r} became {new!r}")
    if classifier := step.get("found", {}).get("classifier"):
        details.append(f"classifier {classifier!r}, scaling {step['found']['scaling']}")
    return details


def _date(text: str | None) -> str:
    return (text or "date not stored")[:16].replace("T", " ")


def _history(entries: list[Record]) -> list[str]:
    lines = ["", "History"] * bool(entries)
    for entry in entries:
        evidence = entry["evidence"]
        grounds = f"verdict {evidence.get('verdict')}"
        if labels := evidence.get("labels"):
            grounds = "{wins} wins to {losses} on {labeled} labels".format(**labels)
            grounds = (
                f"agreement on {labels['agreed_on']} images" if "agreed_on" in labels else grounds
            )
        elif "restores" in evidence:
            grounds = f"back to version {evidence['restores']}"
        if evidence.get("unattended"):
            grounds += ", UNATTENDED"
        change = f"{entry['action']} {entry['run']!r}: {grounds}{', FORCED' * entry['forced']}"
        lines.append(f"  {entry['exports'][0]:>3}  {_date(entry['date'])}  {change}")
    return lines

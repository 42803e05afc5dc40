// As checks/tally.py and `tally` in checks/claims.py, whose names these are.
function eValue(wins, losses, ties, bar) {
  let sum = 0;
  for (let n = 0; n < gate.stakes; n++) {
    const stake = (n + 0.5) / gate.stakes / (1 + bar);
    const log = wins * Math.log1p(stake * (1 - bar)) + losses * Math.log1p(stake * (-1 - bar)) + ties * Math.log1p(-stake * bar);
    sum += Math.exp(Math.min(log, 600));
  }
  return sum / gate.stakes;
}

function statusOf(t) {
  if (t.at_stake <= t.allowance) return "holds";
  const isShown = eValue(t.wins, t.losses + t.skipped, t.ties, t.must_gain ? 0 : -t.slack) >= gate.evidence;
  if (isShown && t.losses - t.wins <= Math.max(t.allowance, 0)) return "holds";
  if (eValue(t.losses, t.wins + t.skipped, t.ties, t.slack) >= gate.evidence) return "refuted";
  return t.is_presumed ? "holds" : "open";
}

function labelsNeeded(t) {
  if (statusOf(t) !== "open") return 0;
  for (let count = 1; count <= Math.min(t.unlabeled, gate.mostAsked); count++) {
    const wins = t.can_win ? count : 0;
    const best = { ...t, at_stake: t.at_stake - count - wins, wins: t.wins + wins, ties: t.ties + count - wins };
    if (statusOf(best) === "holds") return count;
  }
  return 0;
}

function tallyOf(claim, labels) {
  const t = { ...claim.tally };
  const reached = labels.findLastIndex(Boolean);
  for (const { at, before, after, counts } of claim.rows.filter((row) => row.at <= reached)) {
    const label = labels[at];
    t.unlabeled -= 1;
    if (!label) {
      t.skipped += counts;
      continue;
    }
    const truth = claim.good && ![claim.good, junk].includes(label) ? gate.defect : label;
    const [wins, loses] = [truth === after, truth === before];
    t.at_stake += loses - (before !== gate.never) - (wins && !claim.isExact);
    t[wins ? "wins" : loses ? "losses" : "ties"] += counts;
  }
  return t;
}

function drawClaims(labels) {
  const rows = part("claims").tBodies[0].rows;
  const found = gate.claims.map((claim, n) => {
    const tally = tallyOf(claim, labels);
    const [status, needed] = [statusOf(tally), labelsNeeded(tally)];
    rows[n].className = status === "holds" ? "" : "marked";
    rows[n].cells[1].textContent = status;
    rows[n].cells[3].textContent = `${tally.wins}-${tally.losses}`;
    rows[n].cells[4].textContent = needed || "";
    const canGoOn = needed > 0 && claim.rows.some(({ at }) => at > labels.findLastIndex(Boolean));
    return { status, canGoOn, isNewlyRefuted: status === "refuted" && statusOf(claim.tally) !== "refuted" };
  });
  const isEnough = found.some((each) => each.isNewlyRefuted) || !found.some((each) => each.canGoOn);
  part("more").hidden = isEnough;
  part("enough").hidden = !isEnough;
  part("outcome").textContent = found.every((each) => each.status === "holds")
    ? "Every claim holds."
    : "The model stays held, and promote will say what else can be done.";
}

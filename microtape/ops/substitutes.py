"""What to write for a function of NumPy or SciPy that has no op. Tests run each against it."""

from microtape.ops.special import SPECIAL

# By the call that each stands for, which is in `np`, `np.linalg` or `scipy.special`.
SUBSTITUTES = {
    "average(a, weights=b)": "(a * b).sum() / b.sum()",
    "beta(a, b)": "mt.exp(special.betaln(a, b))",
    "cond(m)": "mt.linalg.norm(m, 2) / mt.linalg.norm(m, -2)",
    "corrcoef(m)": "mt.cov(m) / mt.outer(m.std(1, ddof=1), m.std(1, ddof=1))",
    "correlate(a, b)": "mt.convolve(a, b[::-1].conj(), 'valid')",
    "entr(a)": "-special.xlogy(a, a)",
    "expm1(a)": "mt.expm1(a)",
    "log1p(a)": "mt.log1p(a)",
    "log_expit(a)": "-mt.softplus(-a)",
    "ndtri(a)": "2**0.5 * special.erfinv(2 * a - 1)",
    "polyfit(a, b, 2)": "mt.linalg.lstsq(a[:, None] ** [2, 1, 0], b)[0]",
    "rel_entr(a, b)": "special.xlogy(a, a) - special.xlogy(a, b)",
    "vander(a, 3)": "a[:, None] ** [2, 1, 0]",
    "vdot(a, b)": "a.conj().ravel() @ b.ravel()",
    "xlog1py(a, b)": "a * mt.log1p(b)",
}


def substitute_for(name: str) -> str | None:
    """What an error says of a missing function, or None if we know of no other way."""
    if name in SPECIAL:
        return f"scipy.special.{name} takes tensors, and keeps their gradient."
    call = next((call for call in SUBSTITUTES if call.startswith(f"{name}(")), None)
    if call is None:
        return None
    return f"For `{call}`, write `{SUBSTITUTES[call].replace('special.', 'scipy.special.')}`."

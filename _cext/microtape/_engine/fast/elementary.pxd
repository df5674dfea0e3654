# exp and the normal distribution in plain arithmetic, to within a few units of the last digit.
#
# A loop that calls the C library takes one number at a time. These have no calls, and `choose` in
# place of `if`, so the compiler vectorises their loops.
# Constants are cast to `floating`, or C would do float32's arithmetic in float64.

from cython cimport floating
from libc.math cimport fabs, fabsf
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy

from microtape._engine.fast.vectors cimport choose

cdef extern from *:
    """
    /* (exp(r) - 1 - r) / r^2, by Taylor's series */
    static const double EXP_SERIES[] = {
        1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 40320, 1. / 362880,
        1. / 3628800, 1. / 39916800, 1. / 479001600, 1. / 6227020800.,
    };
    /* (5 + t) exp(t^2 / 2) Phi(-t) in powers of (5 - t) / (5 + t), from mpmath.chebyfit,
       for t up to 14.5 and up to 38.7 */
    static const double SINGLE_TAIL[] = {
        0.76919304, 0.665382444, 0.495306555, 0.313535025, 0.165004342, 0.0691088919, 0.0208915779,
        0.00297105144, -0.00100366108, -0.000389281582,
    };
    static const double DOUBLE_TAIL[] = {
        0.769193049750063, 0.6653825028900568, 0.4953056159699742, 0.31353315667129644,
        0.1650203661704974, 0.06911863870650092, 0.02079506679761954, 0.0029933767687916886,
        -0.0007978693752169911, -0.000544899060362547, -5.9375865414441355e-05,
        4.976284274479492e-05, 1.6681705436903142e-05, -3.981155259999038e-06,
        -2.7703359213845883e-06, 3.3745543123857964e-07, 4.344751385328317e-07,
        -4.3729097145162106e-08, -6.671504965930671e-08, 1.061581801782573e-08,
        7.647443882306754e-09, -2.2304911837475154e-09,
    };
    """
    const double EXP_SERIES[12]
    const double SINGLE_TAIL[10]
    const double DOUBLE_TAIL[22]


cdef inline floating polynomial(floating x, const double* terms, int count) noexcept nogil:
    """Horner's rule on the even and the odd terms apart, which the processor runs side by side."""
    cdef floating even = <floating>terms[count - 2], odd = <floating>terms[count - 1]
    cdef int pair
    for pair in range(2, count // 2 + 1):
        even = even * (x * x) + <floating>terms[count - 2 * pair]
        odd = odd * (x * x) + <floating>terms[count - 2 * pair + 1]
    return even + x * odd


cdef inline floating times_power_of_two(floating x, int n) noexcept nogil:
    """For an `n` that fits the exponent's bits."""
    cdef uint32_t single = <uint32_t>(n + 127) << 23
    cdef uint64_t double_ = <uint64_t><uint32_t>(n + 1023) << 52
    cdef floating power = 0
    if floating is float:
        memcpy(&power, &single, sizeof(power))
    else:
        memcpy(&power, &double_, sizeof(power))
    return x * power


cdef inline floating decay(floating x) noexcept nogil:
    """exp(x), for x <= 0."""
    cdef bint is_single = floating is float
    cdef bint in_range = x > <floating>(-104.5 if is_single else -746)
    cdef floating y = near_decay(choose(in_range, x, <floating>0), <floating>0)
    return choose(in_range, y, choose(x != x, x, <floating>0))


cdef inline floating near_decay(floating x, floating extra) noexcept nogil:
    """exp(x + extra), until just after that is 0, for a small `extra` that holds further digits.

    That is 2^n exp(r), where r = x + extra - n log 2 is small enough for a short series.
    """
    cdef bint is_single = floating is float
    cdef int n = <int>((x + extra) * <floating>1.4426950408889634 - <floating>0.5)
    # log 2 in two parts, of which the first is so short that its multiples are exact
    cdef floating r = x - n * <floating>0.693145751953125
    r += extra - n * <floating>1.4286068203094173e-06
    cdef floating y = <floating>1 + (r + r * r * polynomial(r, EXP_SERIES, 6 if is_single else 12))
    # In two steps, since the result may be tiny.
    return times_power_of_two(y, n + 64) * <floating>(1.0 / 4294967296.0 / 4294967296.0)


cdef inline floating size_of(floating x) noexcept nogil:
    if floating is float:
        return fabsf(x)
    else:
        return fabs(x)


cdef inline floating logistic(floating x) noexcept nogil:
    cdef floating small = decay(-size_of(x))  # at most 1: it cannot overflow
    return choose(x < 0, small, <floating>1) / (<floating>1 + small)


cdef inline floating distance(floating x) noexcept nogil:
    """|x|, up to where the normal density is 0. NaN counts as that far."""
    cdef floating far = <floating>(14.5 if floating is float else 38.7)
    return choose(size_of(x) < far, size_of(x), far)


cdef inline floating bell(floating t) noexcept nogil:
    """exp(-t² / 2). Rounding t² would cost digits, so a short part of t is squared exactly."""
    cdef floating short_part = <int>(t * <floating>256) * <floating>(1.0 / 256)
    cdef floating rest = (short_part - t) * (short_part + t)
    return near_decay(<floating>-0.5 * short_part * short_part, <floating>0.5 * rest)


cdef inline floating distribution(floating x) noexcept nogil:
    cdef floating t = distance(x), scale = <floating>1 / (<floating>5 + t), tail
    if floating is float:
        tail = polynomial((<floating>5 - t) * scale, SINGLE_TAIL, 10)
    else:
        tail = polynomial((<floating>5 - t) * scale, DOUBLE_TAIL, 22)
    tail = tail * scale * bell(t)
    return choose(x < 0, tail, choose(x > 0, <floating>1 - tail, <floating>0.5 + x))  # 0 or NaN


cdef inline floating times_distribution(floating x) noexcept nogil:
    return choose(x < <floating>-40, <floating>-40, x) * distribution(x)  # -inf × 0 would be NaN


cdef inline floating slope_of_gelu(floating x) noexcept nogil:
    """Φ(x) + x φ(x). The compiler works out the bell once for both."""
    cdef floating t = distance(x)
    cdef floating rise = t * (bell(t) * <floating>0.3989422804014327)  # 1 / sqrt(2π)
    return distribution(x) + choose(x < 0, -rise, rise)

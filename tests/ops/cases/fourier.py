from tests.ops.table import X, case

NORMS = ("backward", "ortho", "forward")

CASES = [
    *[
        row
        for name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
        for row in [
            case(f"fft.{name}", X(2, 4)),
            # Odd and even lengths, which cut the input or pad it.
            *[
                case(f"fft.{name}", X(4, 2), n, 0, norm, edges=False)
                for n, norm in zip((3, 2, 9), NORMS, strict=True)
            ],
        ]
    ],
    *[case(f"fft.{name}2", X(2, 2, 3), edges=False) for name in ("fft", "ifft", "rfft", "irfft")],
    *[
        row
        for name in ("fftn", "ifftn", "rfftn", "irfftn")
        for row in [
            case(f"fft.{name}", X(2, 3), norm="ortho"),
            case(f"fft.{name}", X(3, 2, 3), (2, -1, 5), (2, 1, 0), "forward", edges=False),
        ]
    ],
    case("fft.fftn", X(2, 3), axes=(1, 1), edges=False),
    *[
        case(f"fft.{name}", X(3, 4), axes)
        for name in ("fftshift", "ifftshift")
        for axes in (None, 0)
    ],
    *[
        row
        for name in ("fftfreq", "rfftfreq")
        for row in [
            case(f"fft.{name}", 5, 0.1, slope="none"),
            case(f"fft.{name}", 4, X(low=1, high=2), edges=False),
        ]
    ],
]

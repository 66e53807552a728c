"""Records derivatives at edges, in far tails and at huge parameters, and higher ones by shapes.

They are differences of mpmath's functions at 400 digits. A step goes up, except from 1, so that it
stays inside the range of a parameter. Run from the package's root.
"""

from itertools import combinations_with_replacement, product

from mpmath import *  # noqa: F403

mp.dps = 400


def sigmoid(x):
    return 1 / (1 + exp(-x))


def lbeta(a, b):
    return loggamma(a) + loggamma(b) - loggamma(a + b)


def dpois(x, m):
    return m**x * exp(-m) * rgamma(x + 1)


def dbinom(x, n, p):
    return binomial(n, x) * p**x * (1 - p) ** (n - x)


def dnbinom(x, r, p):
    return rf(r, x) * rgamma(x + 1) * p**r * (1 - p) ** x


def dnbinom_mu(x, r, m):
    return dnbinom(x, r, r / (r + m)) if r else mpf(x == 0)


def dgamma(x, a, rate):
    return rate**a * x ** (a - 1) * exp(-rate * x) * rgamma(a)


def dbeta(x, a, b):
    return x ** (a - 1) * (1 - x) ** (b - 1) * gamma(a + b) * rgamma(a) * rgamma(b)


def dt(x, v):
    return exp(-lbeta(v / 2, mpf(0.5))) / sqrt(v) * (1 + x * x / v) ** (-(v + 1) / 2)


def dweibull(x, k, s):
    return k / s * (x / s) ** (k - 1) * exp(-((x / s) ** k))


def pgamma(x, a):
    return x**a * exp(-x) * rgamma(a + 1) * hyp1f1(1, a + 1, x, maxterms=10**6)


def qgamma(x, a):
    return gammainc(a, x) * rgamma(a)


def pnorm(x):
    return erfc(-x / sqrt(2)) / 2


def qnorm(logp):
    return findroot(lambda z: log(pnorm(z)) - logp, -sqrt(-2 * logp))


def pbeta(x, a, b):
    series = hyp2f1(a + b, 1, a + 1, x, maxterms=10**6)
    return x**a * (1 - x) ** b * gamma(a + b) * rgamma(a + 1) * rgamma(b) * series


def pt(x, v):
    if x * x < v:
        return 0.5 + x * dt(x, v) * hyp2f1((v + 1) / 2, 1, 1.5, x * x / (v + x * x))
    tail = pbeta(v / (v + x * x), v / 2, mpf(0.5)) / 2
    return tail if x < 0 else 1 - tail


def inverse(f, p, variate):
    """Where the rising function `f` is `p`. `variate` takes the real line to its support."""
    low, high = mpf(-64), mpf(8)
    for _ in range(16):
        middle = (low + high) / 2
        low, high = (middle, high) if f(variate(middle)) < p else (low, middle)
    return variate(findroot(lambda u: log(f(variate(u)) / p), (low, high), maxsteps=99))


def gamma_quantile(p, a):
    return inverse(lambda x: pgamma(x, a), p, exp)


def df(x, m, n):
    return dbeta(m * x / (m * x + n), m / 2, n / 2) * m * n / (m * x + n) ** 2


def grid(*values):
    return list(product(*values))


# R's code in a, b and c; the same in Python; and the points.
SATURATED = [-300, -40, -17, 1e-9, 17, 40, 300]
CASES = [
    ("plogis(a)", sigmoid, SATURATED),
    ("plogis(a, log.p = TRUE)", lambda a: log(sigmoid(a)), SATURATED),
    ("tanh(a)", tanh, SATURATED),
    ("expm1(a)", expm1, [-300, -40]),
    ("tch_silu(a)", lambda a: a * sigmoid(a), SATURATED),
    ("tch_gelu(a)", lambda a: a * pnorm(a), [-30, 30]),
    (
        "tch_gelu(a, 'tanh')",
        lambda a: a * sigmoid(sqrt(8 / pi) * (a + mpf("0.044715") * a**3)),
        [-9, 9],
    ),
    ("tch_elu(a)", expm1, [-40]),
    ("tch_softplus(a, b, Inf)", lambda a, b: log1p(exp(a * b)) / b, grid([-40, 40], [2])),
    ("tch_logaddexp(a, b)", lambda a, b: log(exp(a) + exp(b)), [(50, 1), (1, 50)]),
    (
        "tch_softmax(c(a, b, 0), 1)[1]",
        lambda a, b: exp(a) / (exp(a) + exp(b) + 1),
        [(50, 1), (1, 50)],
    ),
    (
        "tch_log_softmax(c(a, b, 0), 1)[1]",
        lambda a, b: a - log(exp(a) + exp(b) + 1),
        [(50, 1), (1, 50)],
    ),
    ("tch_logsumexp(c(a, b), 1)", lambda a, b: a + log1p(exp(b - a)), [(50, 1), (1e17, 1e17)]),
    (
        "tch_cross_entropy(rbind(c(a, b, 0)), 1)",
        lambda a, b: log(exp(a) + exp(b) + 1) - a,
        [(50, 1)],
    ),
    (
        "tch_binary_cross_entropy_with_logits(c(a, 0), 1:0, reduction = 'sum')",
        lambda a: -log(sigmoid(a)),
        [-50, 0, 50],
    ),
    ("asin(a)", asin, [1e-20, 1 - 2**-30 - 2**-50]),
    ("atanh(a)", atanh, [1e-20, 1 - 2**-30 - 2**-50]),
    ("asinh(a)", asinh, [1e-20, 1e200]),
    ("atan2(a, b)", atan2, [(1e-100, 3e-100), (1e200, 3e200)]),
    ("tch_erfcx(a)", lambda a: exp(a * a) * erfc(a), [-20, 0, 2.8, 2.9, 30, 1e5, 1e20]),
    ("tch_log_ndtr(a)", lambda a: log(pnorm(a)), [-1e20, -1e5, -30, -4.1, -3.9, 0, 8, 30]),
    ("tch_i1(a)", lambda a: besseli(1, a), [1e-12, 0.002, 0.004]),
    ("prod(a, b, c)", lambda a, b, c: a * b * c, [(3e-20, 0.7, 1.3), (0, 0, 2)]),
    ("besselK(a, 1.5, TRUE)", lambda a: besselk(1.5, a) * exp(a), [3e3, 4e3, 1e12]),
    ("besselI(a, 2, TRUE)", lambda a: besseli(2, a) * exp(-a), [4e3, 9e4]),
    # Edges
    *[(f"dpois({x}, a)", lambda a, x=x: dpois(x, a), [0, 1e-20]) for x in range(4)],
    *[(f"dbinom({x}, 3, a)", lambda a, x=x: dbinom(x, 3, a), [0, 1e-20, 1]) for x in range(4)],
    *[(f"dgeom({x}, a)", lambda a, x=x: a * (1 - a) ** x, [1e-20, 1]) for x in range(3)],
    *[
        (f"dnbinom({x}, a, b)", lambda a, b, x=x: dnbinom(x, a, b), [(2.5, 1), (0, 0.4)])
        for x in range(3)
    ],
    *[
        (
            f"dnbinom({x}, a, mu = b)",
            lambda a, b, x=x: dnbinom_mu(x, a, b),
            [(2.5, 0), (2.5, 1e-20)],
        )
        for x in range(3)
    ],
    ("dexp(a, b)", lambda a, b: b * exp(-a * b), [(1.5, 0), (1.5, 1e-20), (0, 2)]),
    ("dgamma(a, 2, b)", lambda a, b: dgamma(a, 2, b), [(0, 1.5), (1.5, 0), (1e-20, 2)]),
    ("dgamma(a, 1, b)", lambda a, b: dgamma(a, 1, b), [(0, 1.5), (1.5, 0)]),
    ("dgamma(1.5, a, b)", lambda a, b: dgamma(mpf(1.5), a, b), [(0, 2), (1e-20, 2)]),
    ("dchisq(a, 4)", lambda a: dgamma(a, 2, mpf(0.5)), [0]),
    ("dbeta(a, 2, 3)", lambda a: dbeta(a, 2, 3), [0, 1e-20, 1]),
    ("dbeta(0.25, a, b)", lambda a, b: dbeta(mpf(0.25), a, b), [(0, 2), (2, 0)]),
    ("dweibull(a, 2, b)", lambda a, b: dweibull(a, 2, b), [(0, 1.5), (1e-20, 1.5)]),
    (
        "dmultinom(c(1, 2), prob = c(a, b))",
        lambda a, b: 3 * a * b * b / (a + b) ** 3,
        [(0, 2), (2, 0)],
    ),
    ("pexp(a, b)", lambda a, b: -expm1(-a * b), [(1.5, 0), (0, 1.5)]),
    ("pweibull(a, 1, b)", lambda a, b: -expm1(-a / b), [(0, 1.5)]),
    ("plnorm(a)", lambda a: pnorm(log(a)) if a else 0, [0]),
    *[(f"ppois({x}, a)", lambda a, x=x: 1 - pgamma(a, x + 1), [0, 1e-20]) for x in range(3)],
    ("ppois(0, a, lower.tail = FALSE)", lambda a: -expm1(-a), [0, 1e-20]),
    ("ppois(1, a, log.p = TRUE)", lambda a: log1p(a) - a, [0, 1e-20]),
    *[
        (f"pbinom({x}, 3, a)", lambda a, x=x: sum(dbinom(k, 3, a) for k in range(x + 1)), [0, 1])
        for x in range(3)
    ],
    ("pgamma(a, 1, b)", lambda a, b: pgamma(a * b, 1), [(0, 1.5), (1.5, 0)]),
    ("pchisq(a, 4)", lambda a: pgamma(a / 2, 2), [0]),
    ("pgamma(1.5, a)", lambda a: pgamma(mpf(1.5), a), [0, 1e-9]),
    ("pbeta(a, 1, 2)", lambda a: 1 - (1 - a) ** 2, [0, 1]),
    ("pbeta(0.25, a, b)", lambda a, b: pbeta(mpf(0.25), a, b), [(0, 2), (2, 0)]),
    # Far tails
    ("pnorm(a, log.p = TRUE)", lambda a: log(pnorm(a)), [-1e100, -1e5, -34, -19, 30]),
    ("pnorm(a, b, c, FALSE, TRUE)", lambda a, b, c: log(pnorm((b - a) / c)), [(1e8, 2, 3)]),
    ("plnorm(a, b, 0.01, log.p = TRUE)", lambda a, b: log(pnorm((log(a) - b) * 100)), [(1e-50, 2)]),
    ("qnorm(a, log.p = TRUE)", qnorm, [-0.1, -700, -1e30]),
    ("pcauchy(a, log.p = TRUE)", lambda a: log(0.5 + atan(a) / pi), [-1e50, 1e50]),
    ("pexp(a, log.p = TRUE)", lambda a: log(-expm1(-a)), [1e-50, 300]),
    ("dlogis(a, log = TRUE)", lambda a: log(sigmoid(a) * sigmoid(-a)), [-300, 0, 300]),
    ("dt(a, b, log = TRUE)", lambda a, b: log(dt(a, b)), [(1e100, 3), (1e200, 3)]),
    (
        "pgamma(a, b, lower.tail = FALSE, log.p = TRUE)",
        lambda a, b: log(qgamma(a, b)),
        [(190, 2.5), (230, 2.5), (1e5, 2.5), (1e18, 0.5), (3e5, 1e5 + 0.5)],
    ),
    (
        "pgamma(a, b, log.p = TRUE)",
        lambda a, b: log(pgamma(a, b)),
        [(1e-100, 2.5), (9e4, 1e5), (3, 1e9)],
    ),
    ("ppois(3, a, log.p = TRUE)", lambda a: log(qgamma(a, 4)), [1e9]),
    (
        "pbeta(a, b, c, log.p = TRUE)",
        lambda a, b, c: log(pbeta(a, b, c)),
        [(0.25, 1e7, 2.5), (0.4, 2e4, 2e4)],
    ),
    (
        "pbinom(3, 1e9, a, log.p = TRUE)",
        lambda a: log(sum(dbinom(k, 10**9, a) for k in range(4))),
        [0.3],
    ),
    (
        "pt(a, b, log.p = TRUE)",
        lambda a, b: log(pt(a, b)),
        [(-1e50, 3), (-1e100, 3), (-1e5, 1e7), (-30, 1e6)],
    ),
    # Huge parameters
    (
        "dnbinom(7, mu = exp(1), size = exp(a), log = TRUE)",
        lambda a: log(dnbinom_mu(7, exp(a), e)),
        [8, 9, 20, 40],
    ),
    (
        "dnbinom(7, a, mu = b, log = TRUE)",
        lambda a, b: log(dnbinom_mu(7, a, b)),
        grid([1e4, 1e15], [2.5, 1e6]),
    ),
    ("dnbinom(0, a, mu = b, log = TRUE)", lambda a, b: log(dnbinom_mu(0, a, b)), [(1e15, 2.5)]),
    (
        "dnbinom(1e12, a, mu = b, log = TRUE)",
        lambda a, b: log(dnbinom_mu(10**12, a, b)),
        [(2.5, 3e12), (1e12, 1e12 + 5e6)],
    ),
    ("dnbinom(7, a, b, log = TRUE)", lambda a, b: log(dnbinom(7, a, b)), [(1e12, 1 - 2e-12)]),
    ("dt(a, b, log = TRUE)", lambda a, b: log(dt(a, b)), grid([0.5, -30], [4e3, 6e3, 1e9, 1e30])),
    ("pt(a, b)", pt, grid([0.5, -5], [1e4, 2e5, 1e9, 1e30])),
    (
        "dgamma(a, b, c, log = TRUE)",
        lambda a, b, c: log(dgamma(a, b, c)),
        [(1e12 + 1e6, 1e12, 1), (2, 1e12, 3)],
    ),
    (
        "dbeta(a, b, c, log = TRUE)",
        lambda a, b, c: log(dbeta(a, b, c)),
        [(0.75, 1e12, 2.5), (1e-12, 2.5, 1e12)],
    ),
    ("pbeta(1e-12, a, b)", lambda a, b: pbeta(mpf(1e-12), a, b), [(2.5, 1e12)]),
    ("lbeta(a, b)", lbeta, grid([1e-12, 0.5, 60, 1e15], [2.5, 1e12])),
    ("lchoose(a, 3)", lambda a: log(abs(a * (a - 1) * (a - 2) / 6)), [-1e12, -4, 0.5, 1e4, 1e15]),
]


# Each way to a tail is among these: the series, the fractions and the integral.
GAMMAS = [(0.3, 0.01), (1.2, 0.6), (5, 0.2), (1.5, 2), (7, 3), (45, 50.5), (2030, 2000), (1950, 2e3)]
BETAS = [(0.1, 0.3, 4), (0.9, 0.6, 0.05), (0.3, 2, 5), (0.7, 30, 20), (0.26, 1e3, 3e3), (2e-6, 3, 1e6)]
HIGHER_CASES = [
    ("pgamma(a, b)", pgamma, 3, GAMMAS),
    ("pgamma(a, b, lower.tail = FALSE, log.p = TRUE)", lambda *p: log(1 - pgamma(*p)), 3, GAMMAS),
    ("pbeta(a, b, c, log.p = TRUE)", lambda *p: log(pbeta(*p)), 3, BETAS),
    ("pt(a, b)", pt, 3, [(0.4, 3), (-2.5, 4), (30, 0.5), (-3, 500), (1.5, 1e6)]),
    ("besselK(a, 0.7)", lambda a: besselk(0.7, a), 3, [(0.01,), (20,)]),
    ("besselI(a, -0.7)", lambda a: besseli(-0.7, a), 3, [(0.01,), (20,), (60,)]),
    ("qnorm(a)", lambda a: qnorm(log(a)), 3, [(1e-9,), (0.3,)]),
    ("besselK(a, b)", lambda a, b: besselk(b, a), 3, [(0.01, 0.7), (2, 1.5), (20, -3.25)]),
    ("besselI(a, b)", lambda a, b: besseli(b, a), 3, [(0.5, 0.7), (3, -2), (60, 1.5)]),
    ("qgamma(a, b)", gamma_quantile, 3, [(0.01, 0.3), (0.3, 2.5), (0.999, 40)]),
    ("qchisq(a, b, log.p = TRUE)", lambda a, b: 2 * gamma_quantile(exp(a), b / 2), 3, [(-50, 7)]),
    (
        "qbeta(a, b, c, lower.tail = FALSE)",
        lambda a, b, c: inverse(lambda x: pbeta(x, b, c), 1 - a, sigmoid),
        3,
        [(0.7, 0.5, 4), (0.2, 20, 60)],
    ),
    (
        "qt(a, b)",
        lambda a, b: inverse(lambda x: pt(x, b), a, sinh),
        3,
        [(1e-9, 1.5), (0.45, 4), (0.975, 30)],
    ),
    ("qweibull(a, b, 2)", lambda a, b: 2 * (-log1p(-a)) ** (1 / b), 3, [(0.3, 1.5)]),
    (
        "pnbinom(3, a, mu = b)",
        lambda a, b: sum(dnbinom_mu(k, a, b) for k in range(4)),
        3,
        [(0.4, 2), (30, 9)],
    ),
    ("df(a, b, c)", df, 3, [(0.4, 3, 7), (2, 40, 60)]),
    ("pgamma(7, a)", lambda a: pgamma(mpf(7), a), 6, [(3,)]),
    ("pt(-2.5, a)", lambda a: pt(mpf(-2.5), a), 6, [(4,)]),
]


def step_from(x):
    return mpf(10) ** -60 * (-1 if x == 1 else min(abs(x), max(1, abs(x) / 10**20)) or 1)


def derivative(f, at, steps, places):
    """A one-sided difference along each of `places` in turn."""
    if not places:
        return mpf(f(*at))
    k, rest = places[0], places[1:]
    moved = at[:k] + [at[k] + steps[k]] + at[k + 1 :]
    return (derivative(f, moved, steps, rest) - derivative(f, at, steps, rest)) / steps[k]


def text(numbers):
    return " ".join(f"{float(x):.12g}" for x in numbers)


with open("tests/testthat/fixtures/derivatives.tsv", "w") as out:
    print("code\tat\tgradient\thessian", file=out)
    for code, f, points in CASES:
        for point in points:
            point = point if isinstance(point, tuple) else (point,)
            at, places = [mpf(x) for x in point], range(len(point))
            steps = [step_from(x) for x in at]
            first = [derivative(f, at, steps, [k]) for k in places]
            second = [
                derivative(f, at, steps, pair) for pair in combinations_with_replacement(places, 2)
            ]
            if 0 in point or 1 in point or code.startswith("prod"):
                # What is left of a derivative of 0 is of the size of the step.
                first, second = ([chop(x, 1e-50) for x in xs] for xs in (first, second))
            print(
                code,
                " ".join(map(repr, point)),
                text(first),
                text(second),
                sep="\t",
                file=out,
                flush=True,
            )

with open("tests/testthat/fixtures/higher-derivatives.tsv", "w") as out:
    print("code\tat\torder\tderivatives", file=out)
    for code, f, order, points in HIGHER_CASES:
        for point in points:
            at = [mpf(x) for x in point]
            steps = [step_from(x) * 10**20 for x in at]
            places = combinations_with_replacement(range(len(at)), order)
            found = [derivative(f, at, steps, each) for each in places]
            print(code, " ".join(map(repr, point)), order, text(found), sep="\t", file=out)

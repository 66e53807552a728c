// Every function, one row each. The includer defines ROW(name). The C function of that name is in
// one of the headers beside this one, and R finds it by the same name.

// clang-format off
// The first SEARCHED rows are found by a search, and their derivatives need their values.
ROW(qgamma) ROW(qbeta) ROW(qt)
ROW(pnorm) ROW(qnorm)
ROW(dlnorm) ROW(plnorm)
ROW(dlogis) ROW(plogis) ROW(qlogis)
ROW(dcauchy) ROW(pcauchy) ROW(qcauchy)
ROW(dexp) ROW(pexp)
ROW(dweibull) ROW(pweibull)
ROW(dgamma) ROW(pgamma) ROW(dgamma_rate) ROW(pgamma_rate)
ROW(dbeta) ROW(pbeta) ROW(lbeta)
ROW(dt) ROW(pt)
ROW(df) ROW(pf)
ROW(dpois) ROW(ppois)
ROW(dbinom) ROW(pbinom) ROW(lchoose)
ROW(dgeom)
ROW(dnbinom) ROW(dnbinom_mu) ROW(pnbinom) ROW(pnbinom_mu)
ROW(bessel_i) ROW(bessel_i_scaled) ROW(bessel_k) ROW(bessel_k_scaled)
// clang-format on

#undef ROW

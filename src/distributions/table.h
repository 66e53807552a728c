// Every function, one row each. The includer defines ROW(name). The C function of that name is in
// continuous.h, counts.h or bessel.h, and R finds it by the same name.

// clang-format off
ROW(pnorm) ROW(qnorm)
ROW(dlnorm) ROW(plnorm)
ROW(dlogis) ROW(plogis) ROW(qlogis)
ROW(dcauchy) ROW(pcauchy) ROW(qcauchy)
ROW(dexp) ROW(pexp)
ROW(dweibull) ROW(pweibull)
ROW(dgamma) ROW(pgamma) ROW(dgamma_rate) ROW(pgamma_rate)
ROW(dbeta) ROW(pbeta) ROW(lbeta)
ROW(dt) ROW(pt)
ROW(dpois) ROW(ppois)
ROW(dbinom) ROW(pbinom) ROW(lchoose)
ROW(dgeom)
ROW(dnbinom) ROW(dnbinom_mu)
ROW(bessel_i) ROW(bessel_i_scaled) ROW(bessel_k) ROW(bessel_k_scaled)
// clang-format on

#undef ROW

# tools/test.R runs the suite once per instruction set and value of CTENSOR_TEST_FUSION.
fusion <- Sys.getenv("CTENSOR_TEST_FUSION", "on")
withr::local_options(ctensor.fuse = fusion != "off", .local_envir = teardown_env())
withr::local_options(ctensor.progress_delay = Inf, .local_envir = teardown_env())
if (fusion == "always") .Call(C_defer_from, list(1))

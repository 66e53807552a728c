# tools/test.R ends by counting the tensors that are left.
withr::defer(for (env in c(session, shared_models)) rm(list = ls(env), envir = env), teardown_env())

# target_sources(axfold_core PRIVATE ...)

"""Times axfold beside the memory's ceiling and other libraries. Run it with `./dev bench`."""

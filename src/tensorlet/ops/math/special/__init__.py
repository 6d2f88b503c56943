"""Special functions, worked out from their series and integrals in double precision."""

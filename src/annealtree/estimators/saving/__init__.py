"""Models as JSON: `storage` has the file and the parameters, and `state` what a fit learned."""

"""The executor, the retriever and the detector. Each loads its libraries and weights when first needed."""

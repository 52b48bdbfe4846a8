"""Trained models inside the JVM. `remx.spark` has them as PySpark ML transformers."""

"""Pretrained encoders, and the linear head that earmark puts on them."""

"""The code behind `w2v.gensim`. Only `trainer.py` imports torch, and only a large call imports that."""

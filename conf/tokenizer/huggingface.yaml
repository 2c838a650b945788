# tokenizer.path gives a Hub id, a tokenizer.json or its folder.
name: huggingface

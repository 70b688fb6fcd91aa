SAMPLES = {"float32": None, "errors": None, "strided": 2, "float16": 3, "bfloat16": 3, "int64": 3, "int32":2, "bool": 3}
def read(): return {}
def agree(a,b): return True

format: 1
differences:
  - ops: [sum, prod, cumsum]
    says: a reduction or a scan keeps its input's dtype
    source: the type constraints of ReduceSum, ReduceProd and CumSum in the ONNX operator schemas
    spec: {result: same}
  - ops: [mean]
    says: the mean of no elements is undefined
    source: the description of ReduceMean in the ONNX operator schemas
    spec: {empty: undefined}

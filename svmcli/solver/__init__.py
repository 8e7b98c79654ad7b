"""The dual problem behind every SVM, and its solvers. Arrays go in, and arrays come out.

`problem` states the problem, and `path.solve_path` is the one entry. It chooses among:

    small_paths          SMO for many small problems and costs in one compiled call
    precision            SMO with working sets and shrinking (`decomposition`), checked in float64
    newton               Newton's method on the weights, for linear and low-rank kernels
    coordinate_descent   dual coordinate descent, for the linear kernel on sparse rows
"""

/* The module, and what it looks up when it is imported. */
#include "binding.h"

NumPy numpy;
PyObject *field_names[FIELD_COUNT];
PyObject *stop_if_abandoned;

static PyObject *call_use_at_most(PyObject *Py_UNUSED(module), PyObject *wanted)
{
    Call call;
    begin(&call);
    int limit = BASELINE;
    if (read_choice(&call, wanted, INSTRUCTION_SET_COUNT, &limit)) {
        InstructionSet best = best_instruction_set();
        instruction_set = (int)best < limit ? best : (InstructionSet)limit;
    }
    return finish(&call, NUMBER_AND_RESULTS, instruction_set);
}

static PyMethodDef settings[] = {
    {"use_at_most", call_use_at_most, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

/* Each returns NULL if this or an earlier look-up failed. */
static PyObject *member(PyObject *library, const char *name)
{
    return PyErr_Occurred() ? NULL : PyObject_GetAttrString(library, name);
}

static PyObject *dtype_named(PyObject *library, const char *name)
{
    return PyErr_Occurred() ? NULL : PyObject_CallMethod(library, "dtype", "s", name);
}

static bool look_up_names(PyObject *library)
{
    numpy.ndarray = member(library, "ndarray");
    numpy.empty = member(library, "empty");
    numpy.zeros = member(library, "zeros");
    numpy.float64 = dtype_named(library, "float64");
    numpy.float32 = dtype_named(library, "float32");
    numpy.int64 = dtype_named(library, "int64");
    numpy.boolean = dtype_named(library, "bool");
    const char *names[FIELD_COUNT] = {"kind", "values", "offsets", "extents", "rings"};
    for (int field = 0; field < FIELD_COUNT && !PyErr_Occurred(); field++) {
        field_names[field] = PyUnicode_InternFromString(names[field]);
    }
    return !PyErr_Occurred();
}

// NOLINTNEXTLINE(misc-use-internal-linkage): Python finds it by name
PyMODINIT_FUNC PyInit_compiled(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "compiled", .m_size = -1,
                                     .m_methods = settings};
    PyObject *library = PyImport_ImportModule("numpy");
    bool ready = library && look_up_names(library);
    Py_XDECREF(library);
    PyObject *threads = ready ? PyImport_ImportModule("geomkit._core.threads") : NULL;
    stop_if_abandoned = member(threads, "stop_if_abandoned");
    ready = stop_if_abandoned != NULL;
    Py_XDECREF(threads);
    PyObject *module = ready ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddFunctions(module, operations) < 0 ||
                   PyModule_AddFunctions(module, shortcuts) < 0 ||
                   PyModule_AddFunctions(module, rectangles) < 0 ||
                   PyModule_AddFunctions(module, makers) < 0 ||
                   PyModule_AddFunctions(module, yolo_functions) < 0 ||
                   PyModule_AddFunctions(module, simplify_functions) < 0 ||
                   PyModule_AddIntConstant(module, "SOURCE_DIGEST", SOURCE_DIGEST) < 0)) {
        Py_CLEAR(module);
    }
    prepare_curve();
    instruction_set = best_instruction_set();
    return module;
}

/* Borrow arrays through the buffer protocol, and make those of the answer. */
#include "binding.h"

static const Py_buffer *borrow(Call *call, PyObject *array, int flags)
{
    hold_gil(call);
    Py_buffer *view = &call->views[call->view_count];
    if (call->job.state != RUNNING || call->view_count == MOST_VIEWS ||
        PyObject_GetBuffer(array, view, flags) < 0) {
        return NULL;
    }
    call->view_count++;
    return view;
}

const Py_buffer *borrow_packed(Call *call, PyObject *array, int flags)
{
    const Py_buffer *view = borrow(call, array, PyBUF_ND | flags);
    bool usable = view && view->ndim > 0 &&
                  (!view->len || (uintptr_t)view->buf % (size_t)view->itemsize == 0);
    return require(call, usable) ? view : NULL;
}

bool holds(const Py_buffer *view, size_t count, size_t size)
{
    return view && (size_t)view->len % size == 0 && (size_t)view->len / size == count;
}

const void *borrow_numbers(Call *call, PyObject *array, size_t group, size_t *groups)
{
    const Py_buffer *view = borrow_packed(call, array, 0);
    *groups = view ? (size_t)view->len / 8 / group : 0;
    return view && require(call, view->itemsize == 8) ? view->buf : NULL;
}

const int64_t *borrow_offsets(Call *call, PyObject *array, size_t *ranges)
{
    const int64_t *offsets = borrow_numbers(call, array, 1, ranges);
    bool usable = offsets && require(call, *ranges > 0 && *ranges <= MOST_ROWS);
    *ranges = usable ? *ranges - 1 : 0;
    return usable ? offsets : NULL;
}

void *new_result(Call *call, PyObject *make, PyObject *shape, PyObject *dtype)
{
    PyObject *array = shape ? PyObject_CallFunctionObjArgs(make, shape, dtype, NULL) : NULL;
    Py_XDECREF(shape);
    if (array) {
        call->results[call->result_count++] = array;
    }
    const Py_buffer *view = array ? borrow(call, array, PyBUF_WRITABLE) : NULL;
    return require(call, view != NULL) ? view->buf : NULL;
}

void *new_vector(Call *call, size_t length, PyObject *dtype)
{
    hold_gil(call);
    bool running = call->job.state == RUNNING;
    return running ? new_result(call, numpy.empty, PyLong_FromSize_t(length), dtype) : NULL;
}

void *new_matrix(Call *call, PyObject *make, size_t rows, size_t columns, PyObject *dtype)
{
    hold_gil(call);
    if (call->job.state != RUNNING) {
        return NULL;
    }
    return new_result(call, make, Py_BuildValue("nn", (Py_ssize_t)rows, (Py_ssize_t)columns),
                      dtype);
}

Extent *new_extents(Call *call, size_t count)
{
    return new_matrix(call, numpy.empty, count, sizeof(Extent) / sizeof(double), numpy.float64);
}

void add_rows(Call *call, const Row *rows, size_t count)
{
    int64_t *wide = new_vector(call, count, numpy.int64);
    for (size_t k = 0; wide && k < count; k++) {
        wide[k] = rows[k];
    }
}

bool read_element(const Py_buffer *view, Element *element)
{
    const char *format = view->format;
    const char own_byte_order = PY_LITTLE_ENDIAN ? '<' : '>';
    format += *format == '@' || *format == '=' || *format == own_byte_order;
    int letter = format[0] && !format[1] ? format[0] : '?';
    bool is_wide = view->itemsize == 8;
    /* Where a long double is a double, NumPy hands one over when asked for the other. */
    if (letter == 'd' || letter == 'f' || (letter == 'g' && is_wide)) {
        *element = is_wide ? FLOAT64 : FLOAT32;
        return true;
    }
    *element = is_wide ? INT64 : INT32;
    return letter == 'q' || letter == 'l' || letter == 'i';
}

const Py_buffer *try_table(Call *call, PyObject *array, Table *table)
{
    if ((PyObject *)Py_TYPE(array) != numpy.ndarray || call->job.state != RUNNING) {
        return NULL;
    }
    const Py_buffer *view = borrow(call, array, PyBUF_RECORDS_RO);
    if (!view) {
        PyErr_Clear(); /* some dtypes have no buffer format */
        return NULL;
    }
    if (view->ndim < 1 || view->ndim > 3 || !read_element(view, &table->element)) {
        return NULL;
    }
    Py_ssize_t outer = view->ndim > 1 ? view->shape[1] : 1;
    Py_ssize_t inner = view->ndim > 2 ? view->shape[2] : 1;
    if (view->shape[0] > MOST_ROWS || outer < 1 || inner < 1 || outer > MOST_COLUMNS / inner) {
        return NULL;
    }
    table->data = view->buf;
    table->rows = (size_t)view->shape[0];
    table->row_step = view->strides[0];
    table->columns = 0;
    for (Py_ssize_t major = 0; major < outer; major++) {
        for (Py_ssize_t minor = 0; minor < inner; minor++) {
            table->column_offsets[table->columns++] =
                (major ? major * view->strides[1] : 0) + (minor ? minor * view->strides[2] : 0);
        }
    }
    return view;
}

bool try_pixels(Call *call, PyObject *array, Pixels *pixels)
{
    const Py_buffer *view = borrow(call, array, PyBUF_STRIDES);
    if (!require(call, view && view->ndim == 2 && view->itemsize == 1)) {
        return false;
    }
    int along = view->strides[1] == 1;
    *pixels = (Pixels){view->buf, (size_t)view->shape[!along], (size_t)view->shape[along],
                       view->strides[!along], !along};
    return view->len > 0 && view->strides[along] == 1 && pixels->lines <= MOST_ROWS &&
           pixels->length <= MOST_ROWS;
}

bool read_column(Call *call, PyObject *array, Table *table)
{
    return require(call, try_table(call, array, table) && table->columns == 1);
}

bool read_keys(Call *call, PyObject *array, size_t count, const Key **keys)
{
    Table table;
    *keys = NULL;
    if (array != Py_None && read_column(call, array, &table)) {
        *keys = table.rows == count ? as_keys(&call->job, &table) : NULL;
        return require(call, *keys != NULL);
    }
    return call->job.state == RUNNING;
}

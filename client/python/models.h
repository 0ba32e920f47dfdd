// The Python bindings of client/model.h. module.cc calls BindModels once, with the GIL, when
// tensord._core is imported.
#ifndef TENSORD_CLIENT_PYTHON_MODELS_H_
#define TENSORD_CLIENT_PYTHON_MODELS_H_

#include "arrays.h"

namespace tensord::python {

// Adds the class Model, and the functions that make, list and withdraw models.
void BindModels(py::module_& module);

}  // namespace tensord::python

#endif  // TENSORD_CLIENT_PYTHON_MODELS_H_

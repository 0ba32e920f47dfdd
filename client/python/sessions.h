// Binds Session, the part of InferenceSession and Interpreter that each call goes through. It is in
// C++ because the smallest networks take less time than a few lines of Python. module.cc calls
// this once, when the module is imported.
#ifndef TENSORD_CLIENT_PYTHON_SESSIONS_H_
#define TENSORD_CLIENT_PYTHON_SESSIONS_H_

#include "arrays.h"

namespace tensord::python {

void BindSessions(py::module_& module);

}  // namespace tensord::python

#endif  // TENSORD_CLIENT_PYTHON_SESSIONS_H_

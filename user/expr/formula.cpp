#include "expr/formula.hpp"

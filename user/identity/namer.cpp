#include "identity/namer.hpp"

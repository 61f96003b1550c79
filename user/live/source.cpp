#include "live/source.hpp"

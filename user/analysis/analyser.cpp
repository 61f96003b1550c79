#include "analysis/analyser.hpp"

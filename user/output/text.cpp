#include "output/writer.hpp"

bpfpmu_module(USES model analysis expr plan LINKS nlohmann_json::nlohmann_json)

// Takes a formula the way a metric goes: parsed, folded, printed, parsed again and evaluated.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/error.hpp"
#include "expr/formula.hpp"
#include "expr/program.hpp"

namespace bpfpmu::expr {

struct World {
  std::map<std::string, double> events;
  std::map<std::string, double> source_counts;
  std::map<std::string, double> literals;
  std::map<std::string, std::string> metrics;
  int runtime_parameter = 0;

  [[nodiscard]] Formula folded(const std::string& text) const {
    Facts facts;
    facts.literal = [this](const std::string& name) {
      if (!literals.contains(name)) throw Error("unknown constant #" + name, "");
      return literals.at(name);
    };
    facts.reference = [this](const std::string& name) -> std::optional<Formula> {
      if (!metrics.contains(name)) return std::nullopt;
      return folded(metrics.at(name));
    };
    facts.has_event = [this](const std::string& name) { return events.contains(name); };
    facts.matches_cpu_id = [](const std::string& id) { return id == "GenuineIntel-6-55"; };
    facts.runtime_parameter = runtime_parameter;
    return fold(Formula::parse(text), facts);
  }

  // `read` gets the names that the evaluation read.
  std::optional<double> value(const std::string& text,
                              std::vector<std::string>* read = nullptr) const {
    const Program program(Formula::parse(folded(text).to_string()));
    std::vector<std::optional<double>> values;
    for (const Input& input : program.inputs()) {
      const auto& known = input.access == Access::SourceCount ? source_counts : events;
      values.emplace_back();
      if (known.contains(input.name)) values.back() = known.at(input.name);
    }
    std::vector<std::uint32_t> indices{99};
    const auto result = program.evaluate(values, indices);
    if (read != nullptr) {
      read->clear();
      for (const std::uint32_t index : indices) read->push_back(program.inputs().at(index).name);
    }
    return result;
  }

  // The cause and the remedy, or "" if the formula folds.
  [[nodiscard]] std::string error(const std::string& text) const {
    try {
      std::ignore = folded(text);
    } catch (const Error& error) {
      return error.what() + ("\n" + error.remedy());
    }
    return "";
  }
};

}  // namespace bpfpmu::expr

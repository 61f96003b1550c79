#include "store/name_table.hpp"

#include "store/json_codec.hpp"

namespace bpfpmu::store {

NameTable::NameTable(Database& database, std::int64_t boot) : database_(&database), boot_(boot) {
  database.run(
      "UPDATE names SET last_frame = (SELECT coalesce(max(id), 0) FROM frames) "
      "WHERE last_frame IS NULL");
}

template <typename Entity>
std::int64_t NameTable::number_of(Entry<Entity>& entry, const std::shared_ptr<const Entity>& entity,
                                  std::int64_t frame) {
  if (entry.entity != entity) {
    if (!entry.entity || *entry.entity != *entity) {
      if (entry.entity) retire(entry.number, entry.last_frame);
      entry.number = database_->insert("INSERT INTO names (boot, json) VALUES (?, ?)", boot_,
                                       to_json_text(*entity));
    }
    entry.entity = entity;
  }
  entry.last_frame = frame;
  return entry.number;
}

NameNumbers NameTable::numbers(std::int64_t frame) {
  const auto of_cgroup = [this, frame](const CgroupRef& cgroup) {
    return number_of(cgroups_[cgroup->id], cgroup, frame);
  };
  const auto of_task = [this, frame](const TaskRef& task) {
    return number_of(tasks_[{task->pid, task->tid, task->process_start}], task, frame);
  };
  return {of_cgroup, of_task};
}

void NameTable::sweep(std::int64_t frame) {
  constexpr std::int64_t kEvery = 4;
  constexpr std::int64_t kLongIdle = 3600;
  if (frame % kEvery != 0) return;
  const auto forget = [&](const auto& keyed) {
    const auto& entry = keyed.second;
    // With no other reference, whoever makes the Frames has seen it die.
    const std::int64_t patience = entry.entity.use_count() == 1 ? kEvery : kLongIdle;
    if (frame - entry.last_frame < patience) return false;
    retire(entry.number, entry.last_frame);
    return true;
  };
  std::erase_if(cgroups_, forget);
  std::erase_if(tasks_, forget);
}

void NameTable::retire(std::int64_t number, std::int64_t last_frame) {
  database_->run("UPDATE names SET last_frame = ? WHERE id = ?", last_frame, number);
}

}  // namespace bpfpmu::store

#ifndef TENSORD_SERVER_PROGRAM_MODEL_SHELF_H_
#define TENSORD_SERVER_PROGRAM_MODEL_SHELF_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/model_description.h"
#include "core/mutex.h"
#include "server/program/program.h"

namespace tensord {

// The programs that have been published under a name. Thread-safe.
class ModelShelf {
 public:
  // The limits are in nodes.
  ModelShelf(int64_t for_user, int64_t in_all) : for_user_(for_user), in_all_(in_all) {}

  // A name belongs to the user who published it, and to root. Both return the program that had the
  // name, if any.
  StatusOr<ProgramPtr> Publish(uint64_t user, ModelDescription description, ProgramPtr program);
  StatusOr<ProgramPtr> Withdraw(uint64_t user, const std::string& name);

  StatusOr<ProgramPtr> Find(const std::string& name);
  // Whether a program is published, under any name.
  bool Has(const std::string& program);
  std::vector<ModelDescription> List();
  std::vector<std::pair<uint64_t, ProgramPtr>> OwnersAndPrograms();

 private:
  struct Model {
    uint64_t owner;
    int64_t nodes;
    ModelDescription description;
    ProgramPtr program;
  };

  Status CheckOwner(uint64_t user, const std::string& name) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status Missing(const std::string& name) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t for_user_;
  const int64_t in_all_;
  Mutex mutex_;
  std::map<std::string, Model> models_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_MODEL_SHELF_H_

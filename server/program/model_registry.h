// The table of models: programs that have been published under a name, which any client may then
// run. ProgramCache owns it. gRPC threads look models up and publish them, and ModelStore's thread
// fills it after a restart. Thread-safe.
#ifndef TENSORD_SERVER_PROGRAM_MODEL_REGISTRY_H_
#define TENSORD_SERVER_PROGRAM_MODEL_REGISTRY_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/program.h"
#include "core/model_description.h"
#include "core/mutex.h"

namespace tensord {

class ModelRegistry {
 public:
  // The limits are in nodes.
  ModelRegistry(int64_t for_user, int64_t in_all) : for_user_(for_user), in_all_(in_all) {}

  // A name belongs to the user who published it, and to root. Both return the program that had the
  // name, if any.
  StatusOr<ProgramPtr> Publish(uint64_t user, ModelDescription description, ProgramPtr program);
  StatusOr<ProgramPtr> Withdraw(uint64_t user, const std::string& name);

  // Whether `user` could publish under the name.
  Status CheckName(uint64_t user, const std::string& name);
  // Whether Publish would succeed now.
  Status CheckRoom(uint64_t user, const ModelDescription& description,
                   const CheckedProgram& program);

  // Keeps a name for its owner while its model is being restored. Find and List wait for that.
  void Reserve(uint64_t owner, const std::string& name);
  // Ends the wait for a reserved name. The name stays its owner's, and Find fails with `why`.
  void GiveUpRestoring(const std::string& name, const Status& why);

  StatusOr<ProgramPtr> Find(const std::string& name);
  // Fails as Find does.
  StatusOr<ModelDescription> Describe(const std::string& name);
  // Whether a program is published, under any name.
  bool Has(const std::string& program) { return !NameOf(program).empty(); }
  // One of those names, or else nothing.
  std::string NameOf(const std::string& program);
  std::vector<ModelDescription> List();
  // The errors of the models that could not be restored.
  std::vector<Status> Failures();
  std::vector<std::pair<uint64_t, ProgramPtr>> OwnersAndPrograms();

 private:
  struct Model {
    uint64_t owner;
    int64_t nodes;
    ModelDescription description;
    ProgramPtr program;   // Null for a name that is only reserved.
    Status failure = {};  // Why it could not be restored.

    bool is_pending() const { return program == nullptr && failure.ok(); }
  };

  Status CheckOwner(uint64_t user, const std::string& name) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status CheckRoomLocked(uint64_t user, const std::string& name, int64_t nodes) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Waits for a model that is being restored.
  StatusOr<const Model*> Await(const std::string& name) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Status Missing(const std::string& name) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int64_t for_user_;
  const int64_t in_all_;
  Mutex mutex_;
  Condition restored_;
  std::map<std::string, Model> models_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace tensord

#endif  // TENSORD_SERVER_PROGRAM_MODEL_REGISTRY_H_

// Ring entries and counters.
#include "server/transport/ring.h"

#include "fuzz.h"
#include "rig.h"

namespace tensord::fuzz {

void FuzzRing(Draw& draw) {
  Rig& rig = Rig::Get();
  const std::shared_ptr<Session> session = rig.OpenSession();
  {
    // Runs may be aimed at the ring itself too.
    static const UniqueFd kData = SoundMemfd(1 << 14);
    static const UniqueFd kRing = SoundMemfd(sizeof(ring::Layout));
    const uint64_t data = session->AddBuffer(kData.get()).value();
    const uint64_t own = session->AddBuffer(kRing.get()).value();
    const TensorInfo input = TensorInfo::Strided(DType::kF32, {5, 40}, {-160, 4}, 640).value();
    for (uint32_t slot = 0; const char* op : {"floor", "sum", "argmax"}) {
      const auto program =
          std::make_shared<const CheckedProgram>(CheckedProgram::FromOperator(op, {}).value());
      const auto plan = rig.engine.program_cache().PlanFor(1, program, {&input, 1}, {}).value();
      session->Bind(slot++, *plan, rig.engine.program_cache().Hold(1, plan)).OrThrow();
    }
    const Buffer buffer = session->FindBuffer(own).value();
    std::memset(buffer.memory->data(), 0, sizeof(ring::Layout));
    auto& layout = *reinterpret_cast<ring::Layout*>(buffer.memory->data());
    const auto ring = std::make_shared<Ring>(session->caller(), buffer, UniqueFd());

    for (int round = 0; round < 8 && !draw.empty(); ++round) {
      for (int entries = draw.Below(5); entries >= 0; --entries) {
        ring::Submission entry = {
            .tag = static_cast<uint64_t>(1 + draw.Below(6)),
            .kind = draw.Below(6) == 5 ? ring::Kind::kCancel : ring::Kind::kRun,
            .tensor_count = 2,
            .slot = static_cast<uint32_t>(draw.Below(4)),
            .timeout_us = draw.Below(4) == 3 ? draw.Number() : 0};
        for (int i = 0; i < 2; ++i) {
          entry.tensors[i] = {
              draw.Below(8) == 7 ? own : data,
              static_cast<int64_t>(static_cast<uint64_t>(draw.Number()) + 1024 * i)};
        }
        if (draw.Below(4) == 3) reinterpret_cast<char*>(&entry)[draw.Below(80)] = draw.Any<char>();
        layout.submissions[layout.submitted++ % ring::kSubmissions] = entry;
      }
      layout.reaped = layout.completed.load();
      if (draw.Below(8) == 7)
        *draw.Pick({&layout.submitted, &layout.reaped, &layout.completed, &layout.client_asleep}) +=
            draw.Number();
      std::vector<std::shared_ptr<Job>> jobs;
      ring->Read(rig.engine, jobs);
      rig.engine.scheduler().Submit(jobs);
    }
  }
  rig.engine.CloseSession(*session);
  rig.RequireEmpty();
}

}  // namespace tensord::fuzz

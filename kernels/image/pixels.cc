// The vector plan of a Job whose source is u8. It works a line at a time: gather the samples that
// the columns need from a row of the source, convert and blend those, keep the last two such lines,
// and blend them into a row of the target. Nothing leaves the first-level cache between the source
// and the target.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>
#include <numeric>

#include "core/arithmetic.h"
#include "core/signature.h"
#include "kernels/image/gather.h"
#include "kernels/image/job.h"
#include "kernels/image/lines.h"

namespace tensord::image {
namespace {

int16_t FixedWeight(float weight) { return std::min(std::lrint(weight * 32768), 32767L); }

bool AreInterleaved(const Plane& a, const Plane& b) {
  return a.operand == b.operand && std::abs(a.offset - b.offset) < kMaxChannels;
}

// The taps and weights of each column of the target. Columns of the border repeat their
// neighbour's.
struct Columns {
  Gather gather;
  std::vector<int16_t> weights;  // Empty if there is one tap.
};

StatusOr<std::shared_ptr<const Columns>> ShareColumns(const Job& job, const Plane& plane,
                                                      const Weights& weights) {
  const bool pairs = job.x.kind != Axis::kNearest;
  const int64_t count = RoundUp(job.width, kLineBlock);
  std::string key = "columns" + ParamBytes(job.x);
  AppendBytes(key, job.left, job.inner_left, count, plane.pixel_stride, plane.shift_x);
  // Columns of the border take as much room in the tables as the others.
  const int64_t span =
      std::min<int64_t>(std::abs(plane.Column(job.x.in - 1)), 1 << 30) * count / job.x.out;
  return weights.Share<Columns>(key, Gather::Footprint(2 * count, span) + 2 * count, [&] {
    auto columns = std::make_shared<Columns>();
    std::vector<int64_t> picks;
    for (int64_t x = 0; x < count; ++x) {
      const Tap tap = job.x.At(std::clamp<int64_t>(x - job.inner_left, 0, job.x.out - 1));
      picks.push_back(plane.Column(job.left + tap.index));
      if (!pairs) continue;
      picks.push_back(plane.Column(job.left + tap.next()));
      columns->weights.push_back(FixedWeight(tap.weight));
    }
    columns->gather = Gather(picks);
    return std::shared_ptr<const Columns>(std::move(columns));
  });
}

// Channels that are written together.
struct Group {
  std::vector<int> order;  // As they lie in memory.
  bool is_dense = false;
  float gains[kScaleBlock] = {};
  float biases[kScaleBlock] = {};
};

std::vector<Group> GroupsOf(const Job& job) {
  std::vector<int> order(job.channels);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int c) { return job.to[c].offset; });
  const auto is_dense = [&](const std::vector<int>& channels) {
    for (int64_t i = 0; i < std::ssize(channels); ++i) {
      const Plane& first = job.to[channels[0]];
      const Plane& plane = job.to[channels[i]];
      if (plane.offset != first.offset + i * job.to_size || plane.row_stride != first.row_stride ||
          plane.pixel_stride != std::ssize(channels) * job.to_size) {
        return false;
      }
    }
    return true;
  };
  std::vector<Group> groups;
  if (is_dense(order)) {
    groups.push_back({order, true});
  } else {
    for (const int c : order) groups.push_back({{c}, is_dense({c})});
  }
  for (Group& group : groups) {
    for (size_t i = 0; i < kScaleBlock; ++i) {
      group.gains[i] = job.gain[group.order[i % group.order.size()]];
      group.biases[i] = job.bias[group.order[i % group.order.size()]];
    }
  }
  return groups;
}

struct Plan {
  Job job;
  Mixer mixer;
  std::vector<Group> groups;
  std::shared_ptr<const Columns> columns[kMaxChannels] = {};  // For each source.
};

// Makes the columns [begin, begin + count) of one image.
class Strip {
 public:
  Strip(const Plan& plan, const CpuOperands& operands, int64_t image, int64_t begin)
      : plan_(plan),
        job_(plan.job),
        operands_(operands),
        image_(image),
        begin_(begin),
        count_(std::min(kLinePixels, job_.width - begin)),
        padded_(RoundUp(count_, kLineBlock)) {}

  void MakeRow(int64_t y) {
    const int64_t inner = y - job_.inner_top;
    const Tap tap = inner < 0 || inner >= job_.y.out ? Tap{kBorder, 0} : job_.y.At(inner);
    // The rows to prefetch: far enough ahead to arrive in time, even if the next row shares its
    // chroma with this one.
    const Tap later = job_.y.At(std::clamp<int64_t>(inner + 2, 0, job_.y.out - 1));
    const Line& first = LineOf(tap.index, tap.next(), later.index);
    const Line& second = LineOf(tap.next(), tap.index, later.next());
    for (const Group& group : plan_.groups) {
      const Plane& plane = job_.to[group.order[0]];
      Store(first, second, FixedWeight(tap.weight), group,
            operands_.outputs[0] + plane.Row(image_, y) + plane.Column(begin_));
    }
  }

 private:
  static constexpr int64_t kBorder = -1;
  static constexpr int64_t kNone = -2;

  // The line of a row, made if need be without displacing that of `keep`. The row `upcoming` is
  // prefetched.
  const Line& LineOf(int64_t row, int64_t keep, int64_t upcoming) {
    if (rows_[0] == row) return lines_[0];
    if (rows_[1] == row) return lines_[1];
    const int slot = rows_[0] == keep ? 1 : 0;
    rows_[slot] = row;
    Line& line = lines_[slot];
    if (row == kBorder) {
      Fill(0, padded_, line);
      return line;
    }
    const std::vector<int16_t>& weights = plan_.columns[0]->weights;
    const int64_t taps = weights.empty() ? 1 : 2;
    for (int64_t s = 0; s < job_.sources; ++s) {
      const Plane& plane = job_.from[s];
      const int64_t offset = plane.Row(image_, job_.top + row);
      const std::byte* from = operands_.inputs[plane.operand] + offset;
      if (std::exchange(gathered_[s], from) == from) continue;
      const bool is_fetched = s > 0 && AreInterleaved(plane, job_.from[s - 1]);
      const int64_t ahead = is_fetched ? 0 : plane.Row(image_, job_.top + upcoming) - offset;
      plan_.columns[s]->gather.Run(from, ahead, begin_ * taps, padded_ * taps, samples_.bytes[s]);
    }
    MakeLine(plan_.mixer, samples_, weights.empty() ? nullptr : &weights[begin_], padded_, line);
    if (plan_.mixer.channels < job_.channels)
      std::fill_n(line.levels[3], padded_, 255 << kLevelBits);
    if (job_.width == job_.x.out) return line;
    Fill(0, std::min(job_.inner_left - begin_, count_), line);
    Fill(std::max<int64_t>(job_.inner_left + job_.x.out - begin_, 0), count_, line);
    return line;
  }

  void Fill(int64_t begin, int64_t end, Line& line) const {
    for (int64_t c = 0; c < job_.channels && begin < end; ++c)
      std::fill(line.levels[c] + begin, line.levels[c] + end, std::lround(job_.fill) << kLevelBits);
  }

  void Store(const Line& first, const Line& second, int16_t weight, const Group& group,
             std::byte* to) const {
    if (job_.to_size == 1 && group.is_dense && count_ >= kLineBlock)
      return BlendLines(first, second, weight, group.order, count_, to);
    alignas(64) std::byte levels[kMaxChannels * kLinePixels];
    BlendLines(first, second, weight, group.order, padded_, levels);
    const int64_t values = count_ * std::ssize(group.order);
    const int64_t stride = group.is_dense ? job_.to_size : job_.to[group.order[0]].pixel_stride;
    if (job_.to_size == 1) {
      for (int64_t i = 0; i < values; ++i) to[i * stride] = levels[i];
    } else if (group.is_dense && values >= kScaleBlock) {
      Scale(levels, group.gains, group.biases, values, to);
    } else {
      for (int64_t i = 0; i < values; ++i) {
        const float value =
            std::to_integer<int>(levels[i]) * group.gains[i % 3] + group.biases[i % 3];
        std::memcpy(to + i * stride, &value, sizeof(value));
      }
    }
  }

  const Plan& plan_;
  const Job& job_;
  const CpuOperands& operands_;
  const int64_t image_;
  const int64_t begin_;
  const int64_t count_;
  const int64_t padded_;
  // Which source rows `samples_` and `lines_` hold. Two rows of luma share one of chroma.
  const std::byte* gathered_[kMaxChannels] = {};
  int64_t rows_[2] = {kNone, kNone};
  Samples samples_;
  Line lines_[2];
};

}  // namespace

std::optional<ParallelLoop> PixelsSimd(const Job& job, const Weights& weights) {
  Plan plan = {job, Mixer(job), GroupsOf(job)};
  int64_t cost = job.channels * job.to_size;  // Of a pixel, as bytes.
  for (int64_t s = 0; s < job.sources; ++s) {
    const Plane& plane = job.from[s];
    const bool as_before = s > 0 && plane.pixel_stride == job.from[s - 1].pixel_stride &&
                           plane.shift_x == job.from[s - 1].shift_x;
    const StatusOr<std::shared_ptr<const Columns>> columns =
        as_before ? plan.columns[s - 1] : ShareColumns(job, plane, weights);
    if (!columns.ok()) return std::nullopt;
    plan.columns[s] = *columns;
    cost += plan.columns[s]->gather.depth();
  }
  const auto run = [plan](const CpuOperands& operands, const Window& tile) {
    tile.ForEach(1, [&](const Window::Offsets& at) {
      Strip strip(plan, operands, at[0], at[1]);
      for (int64_t y = 0; y < tile.inner().extent; ++y) strip.MakeRow(at[2] + y);
    });
  };
  Window rows;
  rows.Append({job.images, {1, 0, 0}});
  rows.Append({CeilDiv(job.width, kLinePixels), {0, kLinePixels, 0}});
  rows.Append({job.height, {0, 0, 1}});
  const int64_t row_cost = (std::min(job.width, kLinePixels) + kLineBlock) * cost;
  return ParallelLoop{rows, CeilDiv(2 * kWindowBytes, row_cost), run};
}

}  // namespace tensord::image

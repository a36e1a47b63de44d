#include "onnxruntime/canary.h"

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "reader/own_snapshots.h"

namespace opscope::onnxruntime {
namespace {

void expect(const std::string& what, const std::string& found, const std::string& expected) {
  if (found == expected) return;
  throw std::runtime_error("the canary's " + what + " were '" + found + "', not '" + expected +
                           "'");
}

class Recorded {
 public:
  explicit Recorded(Recorder& recorder) : snapshot_(own_snapshots(recorder).at(0)) {}

  const Column& column(const std::string& name) const { return snapshot_.columns.at(name); }

  // The operators that have run, in the order of their first starts.
  std::vector<size_t> operators() const {
    std::map<int64_t, size_t> by_order;
    for (size_t op = 0; op < column("operator.order").size(); ++op) {
      if (column("totals.count").at(series_of(op))) by_order[column("operator.order")[op]] = op;
    }
    std::vector<size_t> ops;
    for (const auto& [order, op] : by_order) ops.push_back(op);
    return ops;
  }

  // The first fields of an operator's "description", "inputs" or "outputs", each followed by "/".
  std::string fields(size_t op, const std::string& part, size_t count) const {
    std::string shown;
    for (const char byte :
         snapshot_.texts.at("text").substr(column("operator." + part + "_at").at(op),
                                           column("operator." + part + "_bytes").at(op))) {
      if (byte != kFieldSeparator) {
        shown += byte;
      } else if (shown += '/'; --count == 0) {
        break;
      }
    }
    return shown;
  }

  std::string name(size_t op) const { return fields(op, "description", 1); }

 private:
  const Snapshot snapshot_;
};

}  // namespace

void judge_canary(Recorder& recorder, Layout& layout) {
  const Recorded recorded(recorder);
  const std::vector<size_t> ops = recorded.operators();
  std::string operators, events, outputs;
  for (const size_t op : ops) {
    const int64_t parent = recorded.column("operator.parent").at(op);
    if (parent >= 0) operators += recorded.name(parent);
    operators += recorded.fields(op, "description", 3) + ' ';
    if (parent < 0) outputs += recorded.fields(op, "outputs", 3) + ' ';
  }
  for (const int64_t op : recorded.column("event.operator")) events += recorded.name(op);

  expect("operators", operators,
         "first/Neg/CPUExecutionProvider/ "
         "second/Abs/CPUExecutionProvider/ "
         "choice/If/CPUExecutionProvider/ "
         "choice/then/Abs/CPUExecutionProvider/ "
         "choice/else/Neg/CPUExecutionProvider/ ");
  expect("events", events, "first/second/then/choice/first/second/else/choice/");
  expect("inputs", recorded.fields(ops.front(), "inputs", 3), "x/float32/3 /");
  if (outputs != "negated/float32/3 / size/float32/3 / y/float32/3 / ") layout.value_starts = 0;
}

}  // namespace opscope::onnxruntime

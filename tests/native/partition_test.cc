#include "tflite/partition.h"

#include <algorithm>
#include <deque>

#include "fixture.h"
#include "tflite/type_names.h"

namespace opscope::test {
namespace {

// A chain of nodes that XNNPACK has taken whole. Node n reads tensor n, and writes tensor n + 1,
// which is called `t{n + 1}`. The partition is the node after the last.
class DelegatedChain : public tflite::Context {
 public:
  explicit DelegatedChain(const Texts& types) : Context{}, partition_(types.size()) {
    std::vector<int> replaced;
    add_tensor();
    for (int n = 0; n < partition_; ++n) {
      const auto first = std::begin(tflite::kOperatorTypes);
      add_node(std::find(first, std::end(tflite::kOperatorTypes), types[n]) - first, n, n + 1);
      add_tensor();
      replaced.push_back(n);
    }
    add_node(tflite::kDelegateCode, 0, partition_);
    parameters_[1] = list(replaced);
    nodes_.back().delegate = &delegate_;
    nodes_.back().builtin_data = parameters_;
    tensors = tensors_.data();
    get_node_and_registration = [](Context* context, int index, tflite::Node** node,
                                   tflite::Registration** registration) {
      *node = &static_cast<DelegatedChain*>(context)->nodes_.at(index);
      *registration = &static_cast<DelegatedChain*>(context)->registrations_.at(index);
      return tflite::kOk;
    };
  }

  int partition() const { return partition_; }

 private:
  const tflite::IntArray* list(std::vector<int> items) {
    items.insert(items.begin(), items.size());
    return reinterpret_cast<const tflite::IntArray*>(lists_.emplace_back(items).data());
  }

  void add_tensor() {
    names_.push_back("t" + std::to_string(names_.size()));
    tensors_.emplace_back().name = names_.back().c_str();
  }

  void add_node(int32_t code, int input, int output) {
    nodes_.emplace_back().inputs = list({input});
    nodes_.back().outputs = list({output});
    registrations_.emplace_back().builtin_code = code;
  }

  const int partition_;
  std::deque<std::vector<int>> lists_;
  std::deque<std::string> names_;
  std::vector<tflite::Tensor> tensors_;
  std::vector<tflite::Node> nodes_;
  std::vector<tflite::Registration> registrations_;
  tflite::Delegate delegate_{};
  const tflite::IntArray* parameters_[2] = {};
};

struct XnnpackOperator {
  std::string reported;
  uint32_t input, output;
};

// The name and type that each operator is recorded under, when its values can be read.
Texts recorded_as(const Texts& types, const std::vector<XnnpackOperator>& operators) {
  struct Record {
    timespec end;
    timespec no_further_step;
    uint32_t input, output;
  };
  struct Runtime {
    const Record* records;
    size_t count;
    timespec start;
  };
  tflite::XnnpackLayout layout{};
  layout.start = offsetof(Runtime, start);
  layout.record_size = sizeof(Record);
  layout.inputs = offsetof(Record, input);
  layout.outputs = offsetof(Record, output);
  std::vector<Record> records;
  std::vector<tflite::Report> reports;
  for (const auto& [reported, input, output] : operators) {
    reports.push_back({reported, 1});
    records.push_back({{1, static_cast<long>(1000 * reports.size())}, {}, input, output});
  }
  const Runtime runtime{records.data(), records.size(), {1, 0}};
  const Runtime* const kernel = &runtime;
  const tflite::ObservedCall call{reinterpret_cast<Address>(&kernel), kSecond, 2 * kSecond,
                                  reports};

  DelegatedChain chain(types);
  tflite::Graph graph(&chain, 0);
  const tflite::Partition partition(graph, graph.entry(chain.partition()), call, layout);
  CHECK(partition.reads_timestamps());
  Rig rig;
  Texts found;
  for (const OperatorId op : partition.enter(rig, 0)) {
    const Texts fields = rig.look().fields(op, "description");
    found.push_back(fields[0] + " is " + fields[1]);
  }
  return found;
}

TEST(a_convolution_is_named_after_the_main_node_that_was_fused_into_it) {
  CHECK_EQ(recorded_as({"PAD", "CONV_2D", "RELU", "RESHAPE"},
                       {{"Convolution (NHWC, F32)", 0, 3}, {"Copy (NC, X32)", 3, 4}}),
           Texts{"t2 is CONV_2D", "t4 is RESHAPE"});
}

TEST(a_convolution_whose_values_lead_to_a_mere_reshape_or_activation_stays_nameless) {
  for (const char* light : {"RESHAPE", "RELU"}) {
    CHECK_EQ(recorded_as({"ADD", light}, {{"Add (ND)", 0, 1}, {"Convolution (NHWC, F32)", 1, 2}}),
             Texts{"t1 is ADD", "DELEGATE_2/1 is Convolution (NHWC, F32)"});
  }
}

TEST(reported_durations_are_kept_as_they_are_unless_they_would_outlast_their_partition) {
  DelegatedChain chain({"ADD", "MUL"});
  tflite::Graph graph(&chain, 0);
  const tflite::ObservedCall call{0, 0, 0, {{"Add (ND)", 1}, {"Multiply (ND)", 1}}};
  const tflite::Partition partition(graph, graph.entry(chain.partition()), call, std::nullopt);
  Rig rig;
  const auto ids = partition.enter(rig, 0);
  for (const auto& [takes, last_ns] : {std::pair{9'100, 4'000}, {8'900, 3'899}}) {
    Run* const run = rig.start();
    partition.add_reports(*run, ids, ticks, ticks + takes, {5, 4});
    rig.finish(run);
    CHECK_EQ(rig.look().runs.back().durations_ns, Numbers{5'000, last_ns});
  }
}

TEST(a_product_of_matrices_may_do_the_work_of_any_solid_node) {
  CHECK_EQ(recorded_as({"MEAN"}, {{"Fully Connected (NC, F32)", 0, 1}}), Texts{"t1 is MEAN"});
}

}  // namespace
}  // namespace opscope::test

#include "onnxruntime/model_graph.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>
#include <stdexcept>

#include "onnxruntime/protobuf_reader.h"

namespace opscope::onnxruntime {
namespace {

using Field = ProtobufReader::Field;
using Span = ProtobufReader::Span;

// The numbers of the fields that are read, by message; see onnx.proto.
enum { kModelGraph = 7 };
enum { kGraphNode = 1, kGraphInitializer = 5 };
enum { kNodeInput = 1, kNodeOutput = 2, kNodeName = 3, kNodeType = 4, kNodeAttribute = 5 };
enum { kAttributeName = 1, kAttributeTensor = 5, kAttributeGraph = 6 };
enum { kAttributeFloats = 7, kAttributeStrings = 9 };
enum { kTensorDims = 1, kTensorName = 8 };

constexpr uint64_t kMaxNodes = 1 << 20, kMaxFields = 1 << 24, kMaxTextBytes = 256 << 20;
constexpr size_t kMaxRank = 64;
constexpr int kMaxDepth = 64;

class Skimmer {
 public:
  explicit Skimmer(ProtobufReader& reader) : reader_(reader) {}

  ModelGraph model() {
    ModelGraph graph;
    Span rest = reader_.whole();
    if (rest.end >= 8 && reader_.text({4, 8}) == "ORTM") return graph;
    while (rest.begin < rest.end) {
      const Field field = take(rest);
      if (holds(field, kModelGraph)) add_graph(field.content, graph, 0);
    }
    return graph;
  }

 private:
  static bool holds(const Field& field, uint64_t number) {
    return field.has_content && field.number == number;
  }

  static void require(bool is_within_limit) {
    if (!is_within_limit) throw std::runtime_error("the model is too large to skim");
  }

  Field take(Span& rest) {
    require(++fields_ <= kMaxFields);
    return reader_.take_field(rest);
  }

  std::string text(const Field& field) {
    // The string itself counts too, so that many empty names cannot fill the memory.
    text_bytes_ += sizeof(std::string) + field.content.end - field.content.begin;
    require(text_bytes_ <= kMaxTextBytes);
    return reader_.text(field.content);
  }

  void add_graph(Span rest, ModelGraph& graph, int depth) {
    require(depth < kMaxDepth && ++nodes_ <= kMaxNodes);
    while (rest.begin < rest.end) {
      const Field field = take(rest);
      if (holds(field, kGraphNode)) add_node(field.content, graph, depth);
      if (holds(field, kGraphInitializer)) graph.constants.insert(tensor(field.content));
    }
  }

  void add_node(Span rest, ModelGraph& graph, int depth) {
    require(++nodes_ <= kMaxNodes);
    ModelNode node;
    std::vector<int64_t> dims;
    while (rest.begin < rest.end) {
      const Field field = take(rest);
      if (holds(field, kNodeInput)) node.inputs.push_back(text(field));
      if (holds(field, kNodeOutput)) node.outputs.push_back(text(field));
      if (holds(field, kNodeName)) node.name = text(field);
      if (holds(field, kNodeType)) node.op_type = text(field);
      if (holds(field, kNodeAttribute)) add_attribute(field.content, node, dims, depth);
    }
    if (node.op_type == "Constant") {
      if (!node.outputs.empty()) graph.constants.emplace(node.outputs[0], std::move(dims));
      return;
    }
    if (node.name.empty()) node.name = node.op_type + '_' + std::to_string(graph.nodes.size());
    graph.nodes.push_back(std::move(node));
  }

  void add_attribute(Span rest, ModelNode& node, std::vector<int64_t>& dims, int depth) {
    Field name{};
    Span body{};
    while (rest.begin < rest.end) {
      const Field field = take(rest);
      // A list has a field for each item, and a forest of trees has millions.
      if (field.number >= kAttributeFloats && field.number <= kAttributeStrings) return;
      if (holds(field, kAttributeName)) name = field;
      if (holds(field, kAttributeTensor)) dims = tensor(field.content).second;
      if (holds(field, kAttributeGraph)) body = field.content;
    }
    if (body.begin == body.end) return;
    node.bodies.emplace_back().attribute = text(name);
    add_graph(body, node.bodies.back(), depth + 1);
  }

  // Returns the tensor's name and dimensions.
  std::pair<std::string, std::vector<int64_t>> tensor(Span rest) {
    std::string name;
    std::vector<int64_t> dims;
    while (rest.begin < rest.end) {
      Field field = take(rest);
      if (holds(field, kTensorName)) name = text(field);
      while (field.number == kTensorDims && field.content.begin < field.content.end) {
        require(dims.size() < kMaxRank && ++fields_ <= kMaxFields);
        dims.push_back(static_cast<int64_t>(reader_.take_varint(field.content)));
      }
    }
    return {std::move(name), std::move(dims)};
  }

  ProtobufReader& reader_;
  uint64_t nodes_ = 0, fields_ = 0, text_bytes_ = 0;
};

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

}  // namespace

ModelGraph skim_model_file(const std::string& path) noexcept try {
  // Opening a pipe would wake its writer, so look first. O_NONBLOCK is for a file that becomes a
  // pipe just after that. Seeking in it then fails.
  struct stat status;
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) return {};
  const std::unique_ptr<std::FILE, CloseFile> file(fdopen(descriptor, "rb"));
  if (!file) {
    close(descriptor);
    return {};
  }
  std::setvbuf(file.get(), nullptr, _IONBF, 0);  // The reader has a buffer of its own.
  ProtobufReader reader(file.get(), static_cast<uint64_t>(status.st_size));
  return Skimmer(reader).model();
} catch (const std::exception&) {
  return {};
}

ModelGraph skim_model_bytes(std::string_view bytes) noexcept try {
  ProtobufReader reader(bytes);
  return Skimmer(reader).model();
} catch (const std::exception&) {
  return {};
}

}  // namespace opscope::onnxruntime

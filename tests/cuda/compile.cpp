// Gives the kernels that the stand-in has seen to the real NVRTC. Usage: ARCHITECTURE SOURCE...
// A warning fails, and so does a kernel that is very long, which would take seconds to compile, or
// one for flat float32 runs that has no 16-byte load.
#include <filesystem>
#include <fstream>
#include <iostream>
#include <regex>
#include <sstream>
#include <vector>

#include <nvrtc.h>

namespace fs = std::filesystem;

static std::string read(const fs::path &path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

static std::vector<const char *> pointers_to(const std::vector<std::string> &texts) {
  std::vector<const char *> pointers;
  for (const std::string &text : texts)
    pointers.push_back(text.c_str());
  return pointers;
}

template <typename Size, typename Get>
static std::string fetch(nvrtcProgram program, Size size, Get get) {
  size_t bytes = 0;
  size(program, &bytes);
  std::string text(bytes + 1, 0);
  get(program, text.data());
  return text.c_str();
}

static bool compile(const std::string &architecture, const fs::path &path) {
  std::vector<std::string> names, texts, options = {"--gpu-architecture=" + architecture};
  fs::path include = path.parent_path() / "include";
  for (const auto &file : fs::recursive_directory_iterator(include)) {
    if (file.is_regular_file()) {
      names.push_back(file.path().lexically_relative(include));
      texts.push_back(read(file.path()));
    }
  }
  std::istringstream listed(read(path.parent_path() / "options"));
  for (std::string option; listed >> option;) {
    if (option.find("--gpu-architecture") != 0)
      options.push_back(option);
  }
  std::string source = read(path);
  nvrtcProgram program;
  if (nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", (int)names.size(),
                         pointers_to(texts).data(), pointers_to(names).data()) != NVRTC_SUCCESS)
    return false;
  nvrtcResult status =
      nvrtcCompileProgram(program, (int)options.size(), pointers_to(options).data());
  std::string log = fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog);
  std::string ptx = fetch(program, nvrtcGetPTXSize, nvrtcGetPTX);
  size_t machine_code = 0;
  nvrtcGetCUBINSize(program, &machine_code);
  nvrtcDestroyProgram(&program);
  if (std::regex_search(source, std::regex("WIDTH = 4 [^$]{0,200}load<float, W, 1>")) &&
      ptx.find("ld.global.v4") == std::string::npos &&
      ptx.find("ld.global.v2.u64") == std::string::npos)
    log += "It has no 16-byte load.\n";
  if (ptx.size() > 400000)
    log += "It has " + std::to_string(ptx.size()) + " bytes of PTX.\n";
  bool is_good = status == NVRTC_SUCCESS && machine_code > 0 && log.empty();
  if (!is_good)
    std::cerr << path.string() << " for " << architecture << ":\n" << log;
  return is_good;
}

int main(int count, char **arguments) {
  int failed = 0;
  for (int i = 2; i < count; i++)
    failed += !compile(arguments[1], arguments[i]);
  std::cout << "NVRTC for " << arguments[1] << ": " << count - 2 - failed << " kernels good, "
            << failed << " bad\n";
  return failed > 0 || count <= 2;
}

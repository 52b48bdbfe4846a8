// NVRTC: it builds the source with the host's compiler, and gives the library's path as the binary.
// The build defines COMPILER, a command, and MODULES, a folder in which the libraries are kept.
// A generated kernel must first pass the real NVRTC, in the folder that NVIDIA names. `--compile` covers the others.

#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <mutex>
#include <string>

#include "device.h"

enum Status { SUCCESS = 0, COMPILATION = 6 };

struct Program {
    std::string source, path;
};

template <class... Arguments> static int real(const char *name, Arguments... arguments) {
    static void *builtins = dlopen(NVIDIA "/libnvrtc-builtins.so.12.9", RTLD_NOW);
    static void *library = dlopen(NVIDIA "/libnvrtc.so.12", RTLD_NOW | RTLD_DEEPBIND);
    EXPECT(builtins && library);
    return reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
}

static bool really_compiles(const std::string &source, int count, const char **options) {
    void *program;
    size_t len;
    real("nvrtcCreateProgram", &program, source.c_str(), "generated.cu", 0, nullptr, nullptr);
    int status = real("nvrtcCompileProgram", program, count, options);
    real("nvrtcGetProgramLogSize", program, &len);
    std::string log(len, 0);
    real("nvrtcGetProgramLog", program, log.data());
    if (status != SUCCESS) fputs(log.c_str(), stderr);
    real("nvrtcDestroyProgram", &program);
    return status == SUCCESS;
}

extern "C" {
int nvrtcVersion(int *major, int *minor) { return *major = 12, *minor = 9, SUCCESS; }

int nvrtcCreateProgram(Program **program, const char *source, const char *, int, void *, void *) {
    *program = new Program{source, MODULES "/" + std::to_string(std::hash<std::string>()(source)) + ".so"};
    return SUCCESS;
}
int nvrtcDestroyProgram(Program **program) { return delete *program, SUCCESS; }

int nvrtcCompileProgram(Program *program, int count, const char **options) {
    static std::mutex lock;
    std::lock_guard guard(lock);
    if (access(program->path.c_str(), R_OK) == 0) return SUCCESS;
    bool is_generated = program->source.find("KERNEL(chain") != std::string::npos;
    if (is_generated && !really_compiles(program->source, count, options)) return COMPILATION;
    std::string draft = program->path + std::to_string(getpid());
    FILE *compiler = popen((COMPILER " -x c++ - -o '" + draft + "'").c_str(), "w");
    fputs(program->source.c_str(), compiler);
    return pclose(compiler) == 0 && rename(draft.c_str(), program->path.c_str()) == 0 ? SUCCESS : COMPILATION;
}

// The compiler has printed its errors itself.
int nvrtcGetProgramLogSize(Program *, size_t *len) { return *len = 1, SUCCESS; }
int nvrtcGetProgramLog(Program *, char *log) { return *log = 0, SUCCESS; }

int nvrtcGetCUBINSize(Program *program, size_t *len) { return *len = program->path.size() + 1, SUCCESS; }
int nvrtcGetCUBIN(Program *program, char *binary) { return strcpy(binary, program->path.c_str()), SUCCESS; }
}

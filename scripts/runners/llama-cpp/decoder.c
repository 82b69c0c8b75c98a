// The few calls of libllama that the runner needs, so that Python need not know the layout of its structs.

#include <llama.h>
#include <string.h>

// Gives the description of the first GPU, or NULL if there is none.
const char *start(const char *backends) {
    ggml_backend_load_all_from_path(backends);
    llama_backend_init();
    ggml_backend_dev_t gpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_GPU);
    return gpu ? ggml_backend_dev_description(gpu) : NULL;
}

struct llama_context *open_model(const char *path, int context, int threads, int on_gpu) {
    static ggml_backend_dev_t no_devices[] = {NULL};
    struct llama_model_params weights = llama_model_default_params();
    if (!on_gpu) weights.devices = no_devices;
    struct llama_model *model = llama_model_load_from_file(path, weights);
    if (!model) return NULL;

    struct llama_context_params settings = llama_context_default_params();
    settings.n_ctx = settings.n_batch = context;
    settings.n_threads = settings.n_threads_batch = threads;
    settings.type_k = settings.type_v = GGML_TYPE_F32;
    settings.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;  // it works in fp16
    return llama_init_from_model(model, settings);
}

void close_model(struct llama_context *context) {
    struct llama_model *model = (struct llama_model *)llama_get_model(context);
    llama_free(context);
    llama_model_free(model);
}

// Reads tokens from `position` on, and writes the last one's logits. Gives llama_decode's status.
int decode(struct llama_context *context, llama_token *tokens, int count, int position, float *logits, int classes) {
    if (!position) llama_memory_clear(llama_get_memory(context), false);
    int status = llama_decode(context, llama_batch_get_one(tokens, count));
    if (!status) memcpy(logits, llama_get_logits_ith(context, -1), classes * sizeof(float));
    return status;
}

extern "C" {
static const std::initializer_list<op::DataType> OLDER = {
    op::DataType::DT_FLOAT, op::DataType::DT_FLOAT16, op::DataType::DT_INT8};
static const std::initializer_list<op::DataType> NEWER = {
    op::DataType::DT_FLOAT, op::DataType::DT_FLOAT16, op::DataType::DT_INT8, op::DataType::DT_INT32};
constexpr size_t MOST = 7;

static const std::initializer_list<op::DataType>& Supported(void) {
  switch (GetCurrentPlatformInfo().GetCurNpuArch()) {
    case NpuArch::DAV_3510:
      return NEWER;
    default:
      return OLDER;
  }
}

static bool IsValid(const aclTensor* self) {
  OP_CHECK_NULL(self, return false);
  OP_CHECK_DTYPE_NOT_SUPPORT(self, Supported(), return false);
  return true;
}

aclnnStatus aclnnWobbleGetWorkspaceSize(const aclTensor* self, aclTensor* out, uint64_t* size) {
  if (self->IsEmpty()) return ACLNN_SUCCESS;
  CHECK_RET(IsValid(self), ACLNN_ERR_PARAM_INVALID);
  OP_CHECK_MAX_DIM(self, MOST, return ACLNN_ERR_PARAM_INVALID);
  return ACLNN_SUCCESS;
}

aclnnStatus aclnnBlendGetWorkspaceSize(const aclTensor* self, const aclTensor* other, aclTensor* out) {
  auto promoted = op::PromoteType(self->GetDataType(), other->GetDataType());
  if (!CheckType(promoted, OLDER)) {
    OP_LOGE(ACLNN_ERR_PARAM_INVALID, "not in %s", op::ToString(OLDER).GetString());
    return ACLNN_ERR_PARAM_INVALID;
  }
  return ACLNN_SUCCESS;
}

aclnnStatus aclnnPairGetWorkspaceSize(const aclTensor* self, const aclTensor* other, aclTensor* out) {
  auto status = CheckSomethingElse(self);
  CHECK_RET(status == ACLNN_SUCCESS, status);
  if (status != ACLNN_SUCCESS) return status;
  OP_CHECK_DTYPE_NOT_SAME(self, other, return ACLNN_ERR_PARAM_INVALID);
  OP_CHECK_MAX_DIM(self, 8, return ACLNN_ERR_PARAM_INVALID);
  return ACLNN_SUCCESS;
}
}

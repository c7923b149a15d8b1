package azure

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

// These read a resource as plain JSON, through the SDK's pipeline.

type reference struct {
	ID string `json:"id"`
}

// listResources reads every page of a list.
func listResources[From, To any](ctx context.Context, c *client, path, query, permission string, convert func(*From) To) ([]To, error) {
	type listPage struct {
		Value    []*From `json:"value"`
		NextLink string  `json:"nextLink"`
	}
	pager := runtime.NewPager(runtime.PagingHandler[listPage]{
		More: func(page listPage) bool { return page.NextLink != "" },
		Fetcher: func(ctx context.Context, last *listPage) (page listPage, err error) {
			if last == nil {
				err = c.readResource(ctx, path, query, &page)
			} else {
				err = c.readURL(ctx, last.NextLink, &page)
			}
			return page, err
		},
	})
	return allPages(ctx, pager, permission, func(page listPage) ([]To, *string) { return convertAll(page.Value, convert), &page.NextLink })
}

func (c *client) readResource(ctx context.Context, path, query string, into any) error {
	if !strings.HasPrefix(strings.ToLower(path), "/subscriptions/") { // anything else could lead the token to another host
		return fmt.Errorf("%q is not an Azure resource id", path)
	}
	return c.readURL(ctx, strings.TrimSuffix(c.plain.Endpoint(), "/")+(&url.URL{Path: path}).EscapedPath()+query, into)
}

func (c *client) readURL(ctx context.Context, address string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	// This encodes the query afresh: Azure has been seen to leave spaces in a next page's link.
	request, err := runtime.NewRequestForNextLink(ctx, http.MethodGet, c.plain.Endpoint(), address)
	if err != nil {
		return err
	}
	response, err := c.plain.Pipeline().Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return runtime.NewResponseError(response)
	}
	return runtime.UnmarshalAsJSON(response, into)
}
